import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of public corpora and reference files, which is not part of the project."""
    folder = os.environ.get("SEQWRIGHT_TEST_DATA")
    if not folder:
        pytest.skip("SEQWRIGHT_TEST_DATA is not set")
    return Path(folder)
