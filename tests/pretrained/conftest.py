import functools

import pytest

import seqwright
from tests.pretrained import runs


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """Save each tiny base model at most once, and give its folder."""
    from tests.pretrained import tiny  # it imports transformers, which takes seconds

    root = tmp_path_factory.mktemp("bases")
    return functools.cache(lambda name: tiny.save(name, root / name))


@pytest.fixture(scope="session")
def config_of(toy, base, tmp_path_factory):
    """Give the config of one of the `runs.CASES`, for a new folder."""
    return lambda case, **train: runs.config(case, toy, base, tmp_path_factory.mktemp("run"), **train)


@pytest.fixture(scope="session")
def tuned(config_of):
    """Train each case at most once, and give its config."""

    @functools.cache
    def train(case):
        seqwright.train(config := config_of(case), quiet=True)
        return config

    return train
