import pytest

import seqwright
from tests.toys import PAIRINGS


@pytest.fixture(scope="session")
def models(trained):
    return {f"{input}-{output}": seqwright.load(trained(input, output)) for input, output in PAIRINGS}


@pytest.fixture(scope="session")
def client(models):
    """Give a client of one server that has a model of every pairing."""
    from tests.serving.running import serving

    with serving(models) as client:
        yield client
