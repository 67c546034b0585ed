import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(here):
    """wav2letter's paths are relative to the working directory."""
