"""Write a file whole or not at all."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_OWN_STREAMS = {Path("/dev/stdout"): 1, Path("/dev/stderr"): 2}
_FAILED = "could not write"


@contextmanager
def whole(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a binary stream whose content replaces `path` only if the block ends well.

    A file that is replaced keeps its permissions, a read-only one is refused, and a symbolic
    link is followed. A pipe or a device, such as /dev/stdout, is written as the bytes come.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with whole(Path(folder, "note.txt")) as stream:
    ...         _ = stream.write(b"all of it")
    ...     Path(folder, "note.txt").read_text()
    'all of it'
    """
    path = Path(path)
    with _blaming(path):
        if _is_stream(path):
            # Opened anew, a redirected stdout would be written from its start, over other output.
            target = os.dup(_OWN_STREAMS[path]) if path in _OWN_STREAMS else path
            with open(target, "wb") as stream:  # noqa: PTH123
                yield stream
            return
        with _beside(path) as (partial, final):
            with partial.open("wb") as stream:
                if final.exists():
                    shutil.copymode(final, partial)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(final)


def require_writable(path: str | os.PathLike[str]) -> None:
    """Raise the error that `whole` would, before the work whose result is to go there."""
    path = Path(path)
    with _blaming(path):
        if not _is_stream(path):
            _try_beside(path)


def require_folder(folder: str | os.PathLike[str]) -> None:
    """Make a folder if it is missing, and raise unless files can be written into it."""
    folder = Path(folder)
    with _blaming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        _try_beside(folder / uuid.uuid4().hex)


def _try_beside(path: Path) -> None:
    with _beside(path) as (partial, _):
        # A full disk still lets an empty file be made.
        partial.write_bytes(b"trial")


def _is_stream(path: Path) -> bool:
    return path in _OWN_STREAMS or path.is_char_device() or path.is_fifo()


@contextmanager
def _beside(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield a scratch name and the file that it is to replace, which share a file system."""
    final = Path(os.path.realpath(path))
    if final.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if final.exists() and not os.access(final, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    # A name of its own, because two programs may be writing the same file.
    partial = final.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial, final
    finally:
        if partial.exists():
            partial.unlink()


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Make an error name the user's file, where it would name a scratch file or none."""
    try:
        yield
    except OSError as error:
        if str(error).startswith(_FAILED):
            raise  # It comes from another file, written within this one's block.
        named = type(error)(f"{_FAILED} {path}: {error.strerror or error}")
        named.errno = error.errno
        raise named from error
