import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from cl_lib.networks.features import backbone, cache, images
from cl_lib.networks.features.backbone import Backbone, image_features, load_backbone


class MeanColour(nn.Module):
    """Its features can be read off the image. Dropout would spoil them unless it is frozen."""

    def __init__(self):
        super().__init__()
        self.gain, self.dropout, self.seen = nn.Parameter(torch.ones(())), nn.Dropout(), 0

    def forward(self, inputs):
        self.seen += len(inputs)
        return self.dropout(inputs).mean((1, 2)) * self.gain


@pytest.fixture
def network(tmp_path, monkeypatch):
    local = Backbone(MeanColour(), lambda image: torch.tensor(np.array(image, np.float32)))
    monkeypatch.setattr(backbone, "load_backbone", lambda name: local)
    monkeypatch.setattr(backbone, "FILES_PER_PART", 3)
    monkeypatch.setattr(backbone, "BATCH_SIZE", 2)
    monkeypatch.setenv("CL_LIB_FEATURES", str(tmp_path / "cache"))
    return local.network


@pytest.fixture
def paths(tmp_path):
    for red in range(7):
        Image.new("RGB", (4, 4), (red, 10, 20)).save(tmp_path / f"{red}.png")
    return sorted(tmp_path.glob("*.png"))


def test_each_image_gets_its_row_in_order(network, paths):
    features = image_features(paths[::-1], "local")
    assert features.dtype == np.float32
    assert features.tolist() == [[red, 10, 20] for red in range(6, -1, -1)]


def test_a_second_call_reads_the_cache(network, paths):
    np.testing.assert_array_equal(image_features(paths, "local"), image_features(paths, "local"))
    assert network.seen == 7


def test_a_changed_file_recomputes_its_part_only(network, paths):
    image_features(paths, "local")
    Image.new("RGB", (4, 4), (99, 0, 0)).save(paths[4])
    assert image_features(paths, "local")[4].tolist() == [99, 0, 0]
    assert network.seen == 7 + 3


def test_another_name_or_other_weights_miss_the_cache(network, paths):
    first = image_features(paths, "local")
    image_features(paths, "other")
    assert network.seen == 14
    network.gain.data *= 2
    np.testing.assert_array_equal(image_features(paths, "local"), 2 * first)


@pytest.mark.parametrize("kept", [0, 20, -4])
def test_a_damaged_cache_is_computed_again(network, paths, kept):
    first = image_features(paths, "local")
    for file in cache.folder().iterdir():
        file.write_bytes(file.read_bytes()[:kept])
    np.testing.assert_array_equal(image_features(paths, "local"), first)


def test_a_failed_write_leaves_nothing_in_the_cache(network):
    with pytest.raises(ValueError, match="pickle"):
        cache.write(cache.folder() / "a.npy", np.array([{}]))
    assert list(cache.folder().iterdir()) == []


@pytest.mark.parametrize("kept", [0, 10, 45])
def test_an_unreadable_image_is_named_and_earlier_work_is_kept(network, paths, kept):
    whole = paths[3].read_bytes()
    paths[3].write_bytes(whole[:kept])
    with pytest.raises(ValueError, match=r"cannot read the image .*3\.png"):
        image_features(paths, "local")
    paths[3].write_bytes(whole)
    image_features(paths, "local")
    assert network.seen == 7


def test_a_missing_image_is_named_before_any_work(network, paths):
    paths[6].unlink()
    with pytest.raises(ValueError, match=r"6\.png: No such file"):
        image_features(paths, "local")
    assert network.seen == 0


def test_bad_arguments_limits_and_nan_are_refused(network, paths, monkeypatch):
    with pytest.raises(TypeError, match="a list of image files"):
        image_features(paths[0], "local")
    with pytest.raises(ValueError, match="no images"):
        image_features([], "local")
    monkeypatch.setattr(backbone, "MAX_VALUES", 20)
    with pytest.raises(ValueError, match="7 samples of 3 features are over the limit of 20"):
        image_features(paths, "local")
    network.gain.data *= np.nan
    with pytest.raises(ValueError, match="NaN"):
        image_features(paths, "local")
    monkeypatch.setattr(images, "MAX_PIXELS", 15)
    with pytest.raises(ValueError, match=r"0\.png: it has 4 x 4 pixels"):
        image_features(paths, "local")


def test_without_timm_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(ValueError, match=r"pip install '\.\[backbone\]'"):
        load_backbone("resnet18.a1_in1k")


@pytest.mark.parametrize(
    ("mode", "stored", "name", "shown"),
    [
        ("L", 100, "grey.JPEG", (100, 100, 100)),
        ("CMYK", (0, 255, 255, 0), "print.jpg", (255, 0, 0)),
        ("RGBA", (0, 0, 0, 0), "clear.png", (255, 255, 255)),
        ("I;16", 100 * 257, "deep.png", (100, 100, 100)),
        ("1", 1, "scan.tif", (255, 255, 255)),
    ],
)
def test_an_image_is_read_as_a_viewer_shows_it(tmp_path, mode, stored, name, shown):
    Image.new(mode, (8, 8), stored).save(tmp_path / name)
    assert images.read_image(tmp_path / name).getpixel((0, 0)) == shown


def test_a_photograph_is_turned_upright_and_its_suffix_is_not_trusted(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "turned.png", "JPEG", exif=exif)
    assert images.read_image(tmp_path / "turned.png").size == (4, 8)


def test_pixels_of_unknown_range_are_refused(tmp_path):
    Image.new("F", (4, 4), 0.5).save(tmp_path / "float.tif")
    with pytest.raises(ValueError, match=r"float\.tif: its 32-bit pixels"):
        images.read_image(tmp_path / "float.tif")
