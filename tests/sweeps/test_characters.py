import string

import numpy as np
import xarray as xr
from PIL import ImageFont

from cl_lib import sweeps
from cl_lib.networks.features import typefaces
from cl_lib.sweeps import characters, files


def test_the_stored_result_is_what_the_code_asks_for():
    stored = sweeps.load("characters")
    assert stored.attrs["call"] == characters.plan()["call"]
    sizes = [stored.attrs[f"n_{split}"] for split in ("train", "validation", "test")]
    assert sizes == [16 * 3755, 2 * 3755, 4 * 3755]
    assert stored.sizes["seed"] >= 3
    assert np.isfinite(stored.by_tenth).all()


def test_no_font_package_serves_two_splits():
    packages = [{face.package for face in faces} for faces in characters.FACES.values()]
    assert sum(map(len, packages)) == len(set().union(*packages))


def test_the_experiment_runs_on_twenty_latin_letters(monkeypatch, tmp_path):
    monkeypatch.setattr(typefaces.Face, "font", lambda face: ImageFont.load_default(56))
    monkeypatch.setattr(characters, "level_one", lambda: list(string.ascii_uppercase[:20]))
    monkeypatch.setattr(characters, "N_SEEDS", 1)
    monkeypatch.setattr("cl_lib.networks.owm.classes.SHRINKAGES", [1])
    files.write(sweeps.load("characters", recompute=True), tmp_path / "letters.nc")
    result = files.read(tmp_path / "letters.nc")
    assert result.accuracy.sel(learner="OWM, batch 50") == 1
    xr.testing.assert_allclose(result.by_tenth.mean("tenth"), result.accuracy)
    assert result.learner.equals(sweeps.load("characters").learner)
