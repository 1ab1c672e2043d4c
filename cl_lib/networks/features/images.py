"""Decode one image file as a viewer would show it."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 80_000_000
# Pillow would hand some other formats, such as EPS, to an outside program.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".pbm", ".tif", ".tiff"}
    | {".webp"}
)


def read_image(path: Path) -> Image.Image:
    """Return an image in RGB, upright, and on white where it is transparent."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(
                    f"it has {image.width:,} x {image.height:,} pixels; the limit is {MAX_PIXELS:,}"
                )
            return _as_rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError:
        cause = f"it is damaged, or is none of {', '.join(FORMATS)}"
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    raise ValueError(f"cannot read the image {path}: {cause}")


def _as_rgb(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips deep images at 255, which would leave them white.
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed range; save it with 8 or 16 bits")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
