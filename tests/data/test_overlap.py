"""Overlapping windows are joined back into their series, and can be divided so that the parts share no row."""

import numpy as np
import pytest

from seqwright.data import Examples, Stored, overlap
from seqwright.data.memmap import Dense
from seqwright.data.overlap import find_overlaps
from seqwright.data.splitting import set_aside_windows


def windows_of(count, rows, length, stride, seed=0):
    """Return shuffled windows of `count` series, and the set of rows that each one covers."""
    random = np.random.default_rng(seed)
    series = random.normal(size=(count, rows, 2)).cumsum(1).round(2)
    places = random.permutation([(own, start) for own in range(count) for start in range(0, rows - length, stride)])
    windows = [series[own, start : start + length] for own, start in places]
    return windows, [{(own, row) for row in range(start, start + length)} for own, start in places]


@pytest.mark.parametrize(("count", "rows"), [(1, 900), (3, 500), (40, 70)])
@pytest.mark.parametrize(("length", "stride"), [(24, 1), (24, 12), (5, 1), (16, 3)])
@pytest.mark.parametrize("form", ["plain", "with a count of steps", "a column for each lag"])
def test_held_out_windows_share_no_row_with_the_others(count, rows, length, stride, form):
    windows, covered = windows_of(count, rows, length, stride)
    if form == "with a count of steps":
        windows = [np.c_[np.arange(length), window] for window in windows]
    elif form == "a column for each lag":
        windows = [window[:, :1].T for window in windows]
    wanted = len(windows) // 10
    fields = {"output": Examples.from_python(range(len(windows)))}
    train, dev = (
        part["output"].items for part in set_aside_windows(fields, 0.1, None, find_overlaps(windows)).values()
    )
    assert not set().union(*(covered[index] for index in train)) & set().union(*(covered[index] for index in dev))
    assert 0.8 * wanted <= len(dev) <= 1.5 * wanted and len(train) > 0.75 * len(windows)


@pytest.mark.parametrize("kind", ["noise", "few values", "sparse", "padded", "copies", "periodic", "one", "none"])
def test_other_sequences_are_no_overlapping_windows(kind):
    random = np.random.default_rng(0)
    noise = random.normal(size=(500, 20, 1))
    sequences = {
        "noise": noise,
        "few values": random.integers(3, size=(500, 20, 1)),
        "sparse": random.random((500, 20, 5)) < 0.05,
        "padded": noise * (np.arange(20) < random.integers(5, 20, (500, 1)))[..., None],
        "copies": noise[random.integers(50, size=500)],
        "periodic": [noise[0, (start + np.arange(20)) % 20] for start in range(100)],
        "one": noise[:1],
        "none": noise[:0],
    }[kind]
    assert find_overlaps(list(sequences)) is None


def test_a_pass_over_stored_windows_leaves_no_pages_of_their_file_in_memory(monkeypatch):
    windows, _ = windows_of(3, 500, 24, 1)
    stored, mapped = Stored.pack(windows, Examples.from_python(windows), None), []
    view = Dense.view
    monkeypatch.setattr(Dense, "view", lambda self, *span: mapped.append(span) or view(self, *span))
    monkeypatch.setattr(overlap, "_MOST_PROBED", 100)
    assert find_overlaps(stored).series.tolist() == find_overlaps(windows).series.tolist()
    assert len(mapped) < 300 < len(windows)
