import pytest
import torch


@pytest.fixture
def on_threads():
    """`on_threads(count, function, *args)` makes one call with torch set to that many threads."""

    def call(count, function, *args):
        before = torch.get_num_threads()
        torch.set_num_threads(count)
        try:
            return function(*args)
        finally:
            torch.set_num_threads(before)

    return call
