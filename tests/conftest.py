import pytest
from hypothesis import settings

from cl_lib.networks import download

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_public_mirrors(monkeypatch):
    """Make sure that no test can download from the internet."""
    monkeypatch.setattr(download, "MIRRORS", ())
