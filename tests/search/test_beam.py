"""Search over a real decoder with random weights."""

import itertools

import pytest
import torch

from seqwright.data import Sequences
from seqwright.layers.attention import Blocks
from seqwright.outputs.text.decoder import TransformerDecoder
from seqwright.search import beam_search
from tests.layers.cases import random_batch

BOUNDARY = 3


@pytest.fixture(params=["pre", "post"])
def decoder(request):
    torch.manual_seed(0)
    with torch.no_grad():
        yield TransformerDecoder(Blocks(size=8, depth=2, heads=2, norm=request.param), [6, 5], BOUNDARY + 1).eval()


@pytest.fixture
def sources(decoder):
    return [random_batch([4, 1, 7]), random_batch([2, 6, 3], width=5)]


def alone(sources, row):
    return [Sequences(each.values[row : row + 1, : each.lengths[row]], each.lengths[row : row + 1]) for each in sources]


def uncached(decoder, tokens, sources):
    return (decoder(tokens, sources) @ decoder.embedding.weight.T + decoder.bias).log_softmax(2)


def true_score(decoder, tokens, sources, penalty):
    log_probabilities = uncached(decoder, torch.tensor([[BOUNDARY, *tokens]]), sources)[0]
    total = log_probabilities[range(len(tokens) + 1), [*tokens, BOUNDARY]].sum()
    return total.item() / (len(tokens) + 1) ** penalty


def test_cached_steps_equal_the_whole_pass(decoder, sources):
    tokens, state = torch.randint(4, (3, 5)), decoder.start(sources)
    for position, expected in enumerate(uncached(decoder, tokens, sources).unbind(1)):
        log_probabilities, attention, state = decoder.step(tokens[:, position], state)
        torch.testing.assert_close(log_probabilities, expected)
        torch.testing.assert_close((attention * sources[0].real()).sum(1), torch.ones(3))
        assert all(len(tensor) == 3 for tensor in state)


@pytest.mark.parametrize("penalty", [0.0, 1.0])
@pytest.mark.parametrize("width", [1, 3, 6])
def test_scores_are_true_and_independent_of_the_batch(decoder, sources, width, penalty):
    limits = torch.tensor([6, 2, 9])
    for row, found in enumerate(beam_search(decoder, sources, BOUNDARY, width, limits, penalty)):
        [apart] = beam_search(decoder, alone(sources, row), BOUNDARY, width, limits[row : row + 1], penalty)
        assert [each.tokens for each in found] == [each.tokens for each in apart]
        assert len({tuple(each.tokens) for each in found}) == width
        assert max(len(each.tokens) for each in found) <= limits[row]
        scores = [true_score(decoder, each.tokens, alone(sources, row), penalty) for each in found]
        assert [each.score for each in found] == pytest.approx(sorted(scores, reverse=True), abs=1e-4)


def test_a_wide_beam_finds_the_best_of_all_texts(decoder, sources):
    texts = [list(text) for length in range(4) for text in itertools.product(range(BOUNDARY), repeat=length)]
    texts.sort(key=lambda text: -true_score(decoder, text, alone(sources, 0), 1.0))
    [found] = beam_search(decoder, alone(sources, 0), BOUNDARY, 200, torch.tensor([3]), 1.0)
    assert [each.tokens for each in found] == texts


def test_a_beam_of_one_is_greedy(decoder, sources):
    for row, [found] in enumerate(beam_search(decoder, sources, BOUNDARY, 1, torch.tensor([8, 8, 8]), 1.0)):
        best = uncached(decoder, torch.tensor([[BOUNDARY, *found.tokens]]), alone(sources, row))[0].argmax(1).tolist()
        assert best[:8] == [*found.tokens, BOUNDARY][:8]
