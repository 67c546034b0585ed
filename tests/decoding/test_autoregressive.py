"""Searches over real decoders with random weights."""

import itertools
from dataclasses import replace

import pytest
import torch

from seqwright.data import Sequences
from seqwright.decoding import SpecialIds, beam_search, sample_texts
from seqwright.layers import Shape
from seqwright.layers.embedding import Embedding
from seqwright.outputs import Encoded, Source
from seqwright.outputs.text.head import DecoderModule, Objective, Projection, TextHead
from seqwright.outputs.text.recurrent_decoder import Gru, Lstm
from seqwright.outputs.text.search import Search, TextDecoder
from seqwright.outputs.text.transformer_decoder import Transformer
from seqwright.tokenizers.base import SpaceTokenizer
from tests.layers.cases import random_batch

VOCABULARY = SpaceTokenizer(tokens=["a", "b", "<unk>"], unknown=2)
END = 3
SPECIAL = SpecialIds(start=END, end=END)
DECODERS = {
    "pre-norm": Transformer(size=8, depth=2, heads=2),
    "post-norm": Transformer(size=8, depth=2, heads=2, norm="post", activation="gelu", attention_bias=False),
    "relative": Transformer(size=8, depth=2, heads=2, sinusoids=False, relative_distance=2, attention_dropout=0.1),
    "lstm": Lstm(size=8, depth=2),
    "lstm with a dense bridge": Lstm(size=7, depth=1, attention_activation="none"),
    "residual gru": Gru(size=8, depth=2, residual=True, attention="additive"),
    "monotonic": Lstm(size=8, depth=2, attention="monotonic", attention_after="first"),
    "learned positions": Transformer(size=8, depth=2, heads=2, learned_positions=3, alignment_heads="all_blocks"),
}


@pytest.fixture(params=DECODERS)
def head(request):
    torch.manual_seed(0)
    described = [Source(None, Shape((width,)), Shape((width,)), (8,) * 4) for width in (6, 5)]
    settings = DECODERS[request.param].completed(described, None)
    projection = Projection(END + 1, settings.size, None, bias=True)
    head = TextHead(Embedding(END + 1, 10), settings.build(described, 10), projection, SPECIAL, Objective())
    with torch.no_grad():
        projection.weight *= 3
        yield head.eval()


@pytest.fixture
def sources(head):
    first = replace(random_batch([4, 1, 7]), state=tuple(torch.randn(4, 3, 8)))
    return [first, random_batch([2, 6, 3], width=5)]


def alone(sources, row):
    rows = slice(row, row + 1)
    return [
        Sequences(each.values[rows, : each.lengths[row]], each.lengths[rows], tuple(part[rows] for part in each.state))
        for each in sources
    ]


def uncached(head, tokens, sources, lengths=None):
    lengths = torch.full((len(tokens),), tokens.shape[1]) if lengths is None else lengths
    return head.projection(head.decoder(Sequences(head.embedding(tokens), lengths), sources))


def scored(head, tokens, sources):
    targets = Sequences(torch.tensor([tokens], dtype=torch.int64), torch.tensor([len(tokens)]))
    return TextDecoder(VOCABULARY, Search(details=True)).score_targets(head, Encoded(sources, {}), targets)[0]


def within(tokens, **settings):
    return Search(length_allowance=tokens, length_ratio=0, **settings)


def test_cached_steps_equal_the_whole_pass(head, sources):
    tokens, lengths, state = torch.randint(4, (3, 6)), torch.tensor([2, 6, 4]), head.start(sources)
    for position, expected in enumerate(uncached(head, tokens, sources, lengths).unbind(1)):
        log_probabilities, attention, state = head.step(tokens[:, position], state)
        torch.testing.assert_close(log_probabilities[position < lengths], expected[position < lengths])
        total = (attention * sources[0].real()).sum(1)
        if getattr(getattr(head.decoder, "settings", None), "attention", None) == "monotonic":  # it may pass every step
            assert torch.equal(total, attention.sum(1)) and 0 < total.min() <= total.max() <= 1
        else:
            torch.testing.assert_close(total, torch.ones(3))
        assert all(len(tensor) == 3 for tensor in state)


@pytest.mark.parametrize("penalties", [{"length_penalty": 0}, {"length_form": "gnmt", "coverage_penalty": 0.3}])
@pytest.mark.parametrize("width", [1, 3, 6])
def test_scores_are_true_and_independent_of_the_batch(head, sources, width, penalties):
    search = Search(beam=width, length_allowance=2, length_ratio=1, **penalties)
    for row, found in enumerate(beam_search(head, sources, SPECIAL, search)):
        own = alone(sources, row)
        [apart] = beam_search(head, own, SPECIAL, search)
        assert [each.tokens for each in found] == [each.tokens for each in apart]
        assert len({tuple(each.tokens) for each in found}) == width
        assert max(len(each.tokens) for each in found) <= search.limits(own)
        assert [each.score for each in found] == pytest.approx(
            [scored(head, each.tokens, own).score for each in found], abs=1e-4
        )
        assert [each.rank for each in found] == sorted((each.rank for each in found), reverse=True)


def test_a_wide_beam_finds_the_best_of_all_texts(head, sources):
    own = alone(sources, 0)

    def rank(text):
        state, covered = head.start(own), 0
        for token in [END, *text]:
            _, attention, state = head.step(torch.tensor([token]), state)
            covered += attention
        return scored(head, text, own).score / ((6 + len(text)) / 6) ** 0.6 + 0.2 * covered.clamp(max=1).log().sum()

    texts = [list(text) for length in range(1, 4) for text in itertools.product(range(END), repeat=length)]
    search = within(3, beam=200, min_length=1, length_penalty=0.6, length_form="gnmt", coverage_penalty=0.2)
    [found] = beam_search(head, own, SPECIAL, search)
    assert [each.tokens for each in found] == sorted(texts, key=rank, reverse=True)


def test_a_beam_of_one_and_a_draw_from_one_are_greedy(head, sources):
    drawn = sample_texts(head, sources, SPECIAL, within(8, sampling={"top_k": 1}), [0, 1, 2], 1)
    for row, [found] in enumerate(beam_search(head, sources, SPECIAL, within(8, beam=1))):
        best = uncached(head, torch.tensor([[END, *found.tokens]]), alone(sources, row))[0].argmax(1).tolist()
        assert best[:8] == [*found.tokens, END][:8]
        assert drawn[row][0].tokens == found.tokens


def test_samples_have_true_scores_in_any_batch(head, sources):
    search = within(5, min_length=2, sampling={"temperature": 2})
    for row, found in enumerate(sample_texts(head, sources, SPECIAL, search, [7, 8, 9], 4)):
        [apart] = sample_texts(head, alone(sources, row), SPECIAL, search, [7 + row], 4)
        assert sorted(each.tokens for each in found) == sorted(each.tokens for each in apart)
        for each in found:
            assert 2 <= len(each.tokens) <= 5
            assert each.score == pytest.approx(scored(head, each.tokens, alone(sources, row)).score, abs=1e-4)


@pytest.mark.parametrize("head", ["pre-norm"], indirect=True)
def test_samples_follow_the_tempered_distribution(head, sources):
    own = alone(sources, 0)
    [found] = sample_texts(head, own, SPECIAL, within(1, sampling={"temperature": 2}), [0], 2000)
    firsts = torch.tensor([[*each.tokens, END][0] for each in found])
    wanted = (uncached(head, torch.tensor([[END]]), own)[0, 0] / 2).softmax(0)
    torch.testing.assert_close(firsts.bincount(minlength=4) / 2000, wanted, atol=0.04, rtol=0)


def test_details_add_up_to_the_score(head, sources):
    decoder = TextDecoder(VOCABULARY, within(4, details=True, min_length=1))
    for row, prediction in enumerate(decoder.decode(head, Encoded(sources, {}), n_best=2)):
        for each in prediction.alternatives:
            assert each.value == " ".join(each.tokens)
            assert each.token_scores.sum() == pytest.approx(each.score, abs=1e-4)
            assert each.attention.shape == (len(each.tokens), sources[0].lengths[row])
            given = scored(head, VOCABULARY.encode([each.value])[0], alone(sources, row))
            assert given.attention == pytest.approx(each.attention, abs=1e-5)


def test_unknown_tokens_become_the_most_attended_ones(head, sources):
    head.projection.bias[VOCABULARY.unknown] += 100
    decoder = TextDecoder(VOCABULARY, within(3, details=True, replace_unknown=True))
    typed = [[f"{row}-{step}" for step in range(length)] for row, length in enumerate(sources[0].lengths)]
    for row, each in enumerate(decoder.decode(head, Encoded(sources, {}, lambda: typed), n_best=1)):
        assert each.value.split() == [typed[row][step] for step in each.attention.argmax(1)] != []


@pytest.mark.parametrize("sampling", [None, {"top_k": 1}])
def test_a_forced_prefix_conditions_the_text_and_is_no_part_of_it(head, sources, sampling):
    head.special = SpecialIds(start=0, end=END, prefix=(1, 2))
    decoder = TextDecoder(VOCABULARY, within(4, beam=1, min_length=1, details=True, sampling=sampling))
    for row, prediction in enumerate(decoder.decode(head, Encoded(sources, {"x": sources[0]}))):
        own, text = alone(sources, row), [VOCABULARY.ids[token] for token in prediction.tokens]
        after_prefix = uncached(head, torch.tensor([[0, 1, 2, *text]]), own)[0, 2:]
        wanted = after_prefix[range(len(text) + 1), [*text, END]]
        assert text[0] == after_prefix[0, :END].argmax()
        assert prediction.token_scores == pytest.approx(wanted.numpy(), abs=1e-4)
        assert prediction.score == pytest.approx(wanted.sum().item(), abs=1e-4)
        loss, tokens = head.loss(Encoded(own, {}), Sequences(torch.tensor([text]), torch.tensor([len(text)])))
        assert (-loss.item(), tokens.item()) == (pytest.approx(wanted.sum().item(), abs=1e-4), len(text) + 1)


class EmbedsItself(DecoderModule):
    def __init__(self, head):
        super().__init__()
        self.embedding, self.inner = head.embedding, head.decoder

    def forward(self, ids, sources):
        return self.inner(ids.with_values(self.embedding(ids.values)), sources)

    def start(self, sources):
        return self.inner.start(sources)

    def step(self, ids, state):
        return self.inner.step(self.embedding(ids), state)


@pytest.mark.parametrize("head", ["pre-norm"], indirect=True)
def test_a_decoder_may_own_the_embedding(head, sources):
    other = TextHead(None, EmbedsItself(head), head.projection, SPECIAL, Objective()).eval()
    assert beam_search(other, sources, SPECIAL, within(3)) == beam_search(head, sources, SPECIAL, within(3))
    assert scored(other, [0, 1], alone(sources, 0)).score == scored(head, [0, 1], alone(sources, 0)).score


def test_the_marks_around_a_source_are_never_copied(head, sources):
    head.projection.bias[VOCABULARY.unknown] += 100
    decoder = TextDecoder(VOCABULARY, within(3, replace_unknown=True))
    own = alone(sources, 0)
    for typed in (["<s>", "<s>", "word", "</s>"], ["<s>", "word", "</s>", "</s>"]):
        [prediction] = decoder.decode(head, Encoded(own, {}, lambda typed=typed: [typed]))
        assert prediction.value == "word word word"
