import shutil

import pytest

from cl_lib.networks import download, mnist


@pytest.fixture
def full_set(tmp_path, monkeypatch):
    """Let the sample stand in for the full set, in a folder, with an empty cache."""
    monkeypatch.setattr(mnist, "FULL", mnist.SAMPLE)
    monkeypatch.setattr(mnist, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.delenv("CL_LIB_DATA", raising=False)
    return shutil.copytree(mnist.SAMPLE_FOLDER, tmp_path / "digits")


@pytest.fixture(autouse=True)
def no_public_mirrors(monkeypatch):
    """Make sure that no test can download from the internet."""
    monkeypatch.setattr(download, "MIRRORS", ())
