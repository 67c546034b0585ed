"""Each test that takes a `device` runs on a fake CUDA GPU, and on any real one. `make gpu` runs the latter."""

import pytest
import torch

from tests.devices.fake import fake_gpu

REAL = [kind for kind in ("cuda", "mps") if torch.get_device_module(kind).device_count()]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        fakes = ["fake-cuda", *["fake-mps"] * bool(metafunc.definition.get_closest_marker("mps"))]
        metafunc.parametrize(
            "device", [*fakes, *(pytest.param(kind, marks=pytest.mark.gpu) for kind in REAL)], indirect=True
        )


@pytest.fixture
def device(request, monkeypatch):
    """Give the name of a GPU."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # so that results can be held to the CPU's
    if request.param in REAL:
        yield request.param
    else:
        with fake_gpu(kind := request.param.removeprefix("fake-")):
            yield kind
