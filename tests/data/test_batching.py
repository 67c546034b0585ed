import numpy as np
import pytest

from seqwright.data.batching import Batcher

LENGTHS = np.random.default_rng(0).integers(1, 100, 1000)


@pytest.mark.parametrize(
    "batcher", [Batcher([LENGTHS], 32), Batcher([LENGTHS], 400, LENGTHS), Batcher([LENGTHS], 50, LENGTHS)]
)
def test_an_epoch_holds_each_example_once_with_little_padding(batcher):
    batches = batcher.shuffled(seed=3, epoch=1)
    assert sorted(np.concatenate(batches)) == list(range(1000)) and len(batches) == len(batcher)
    padded = [len(batch) * LENGTHS[batch].max() for batch in batches]
    assert sum(padded) < 1.2 * LENGTHS.sum()
    sizes = padded if batcher.costs is not None else map(len, batches)
    assert all(size <= batcher.size or len(batch) == 1 for size, batch in zip(sizes, batches, strict=True))


@pytest.mark.parametrize("batcher", [Batcher([LENGTHS], 32), Batcher([LENGTHS], 400, LENGTHS)])
def test_batches_depend_on_seed_and_epoch_alone(batcher):
    def companions(seed, epoch):
        return {frozenset(batch) for batch in batcher.shuffled(seed, epoch)}

    assert companions(0, 1) == companions(0, 1)
    assert companions(0, 1) != companions(0, 2) and companions(0, 1) != companions(1, 1)


def test_each_field_is_padded_little_though_their_lengths_differ():
    random = np.random.default_rng(0)
    source = random.integers(10, 20, 20_000)
    target = source + random.integers(-5, 6, len(source))
    batches = Batcher([source, target], 500, np.maximum(source, target)).shuffled(0, 0)
    for steps in (source, target):
        assert sum(len(batch) * steps[batch].max() for batch in batches) < 1.02 * steps.sum()
