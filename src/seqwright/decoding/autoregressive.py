"""Beam search and sampling find texts with any decoder that can take one step at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from seqwright.data import Sequences
from seqwright.ops.top_k import top_k
from seqwright.settings import Count, NonNegative, Positive, Role, Settings, Whole, invalid

# Batch-first tensors, so that a search can reorder them without knowing what they are.
DecoderState = tuple[Tensor, ...]


class StepDecoder(Protocol):
    """A `StepDecoder` gives the scores of the next token. Searches and exports use nothing else of it."""

    def start(self, sources: Sequence[Sequences]) -> DecoderState: ...

    def step(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        """Read `tokens` (batch,). Return log-probabilities (batch, vocabulary), attention (batch, source) and the
        state.

        The attention is to the first source. A part of the state that no step changes is handed back as it is.
        The next step may overwrite the log-probabilities.
        """


@dataclass(frozen=True)
class SpecialIds:
    """`SpecialIds` say how a decoder begins and ends a text."""

    start: int
    end: int
    prefix: tuple[int, ...] = ()  # forced after the start; it counts in no text, score or length
    opening: tuple[int, ...] = ()  # forced after that, as the first tokens of the text itself

    @property
    def prompt(self) -> tuple[int, ...]:
        """Return all that a decoder is given before its first choice."""
        return self.start, *self.prefix


def primed(decoder: StepDecoder, sources: Sequence[Sequences], special: SpecialIds) -> DecoderState:
    """Return the state in which `decoder` has read all of the prompt but its last id, which a search gives it first."""
    state = decoder.start(sources)
    for token in special.prompt[:-1]:
        _, _, state = decoder.step(torch.full_like(sources[0].lengths, token), state)
    return state


@dataclass(frozen=True)
class Hypothesis:
    """A `Hypothesis` is a finished text, without its start, prefix and end."""

    tokens: list[int]
    score: float  # the log-probability of the tokens and of the end
    rank: float  # with the penalties


class Sampling(Settings):
    """This section draws texts at random. What is drawn depends on the seed and the example, not on its batch or
    position.
    """

    default_role = Role.SEARCH

    top_k: Count | None = None
    """Draws only from so many of the likeliest tokens. By default, from all."""
    temperature: Positive = 1.0
    """Divides the log-probabilities: below 1, the likeliest tokens gain."""
    seed: Whole = 0
    """Another seed gives other draws."""


class TextSearch(Settings):
    """These settings say how texts are searched for, ranked and limited in length."""

    default_role = Role.SEARCH

    beam: Annotated[Count, Field(le=1000)] = 4
    """The hypotheses that are kept after each token; 1 is greedy. It widens to `--n-best`."""
    sampling: Sampling | None = None
    """Draws texts in place of the beam search; `--n-best` gives several draws."""
    length_penalty: NonNegative = 1.0
    """Texts are ranked by their log-probability over their length to this power. The length counts the end."""
    length_form: Literal["power", "gnmt"] = "power"
    """With `gnmt`, `(5 + length) / 6` stands for the length in that."""
    coverage_penalty: NonNegative = 0.0
    """This times the sum, over the first source's steps, of `log(min(attention received, 1))` is added to the rank."""
    min_length: Whole = 0
    """The fewest tokens of a text."""
    no_repeat_ngram: Annotated[Whole, Field(le=1000)] = 0
    """Above 0, no run of so many tokens stands twice in a text."""
    length_allowance: Annotated[Count, Field(le=1_000_000)] = 50
    """A text ends, at the latest, after so many tokens plus those of `length_ratio`."""
    length_ratio: Annotated[NonNegative, Field(le=1000)] = 2.0
    """The tokens that a text may have besides, for each step of its longest source."""
    longest_source: Count = 1024
    """A source of more tokens is always cut, if need be between words, with a warning. A shorter one is cut into
    sentences if it has more than those of training. The answers are joined.
    """

    @model_validator(mode="after")
    def _lengths_leave_room(self) -> Self:
        if self.min_length > self.length_allowance:
            message = f"a text cannot have at least {self.min_length} tokens and end after {self.length_allowance}"
            raise invalid(message, "lower `min_length`, or raise `length_allowance`", key=("min_length",))
        return self

    def limits(self, sources: Sequence[Sequences]) -> Tensor:
        """Return the most tokens of each example's text."""
        longest = torch.stack([source.lengths for source in sources]).amax(0)
        return self.length_allowance + (self.length_ratio * longest).long()

    def divisor(self, length: int) -> float:
        """Return what divides the log-probability of `length` tokens, the end included. `gnmt` follows Wu et al.
        (2016).
        """
        return float(((5 + length) / 6 if self.length_form == "gnmt" else length) ** min(self.length_penalty, 50))

    def for_coverage(self, attention: Tensor) -> Tensor:
        """Return what the `attention` (rows, source), summed over a text's steps, adds to its rank.

        Padding gets none.
        """
        return self.coverage_penalty * torch.where(attention > 0, attention, 1).clamp(max=1).log().sum(1)


def constrain(
    log_probabilities: Tensor, texts: Tensor, special: SpecialIds, search: TextSearch, must_end: Tensor
) -> Tensor:
    """Rule out the tokens that may not follow `texts` (rows, length). What remains keeps its true value."""
    length, size = texts.shape[1], search.no_repeat_ngram
    may_end, may_repeat = length >= search.min_length, not 0 < size <= length
    if length >= len(special.opening) and may_end and may_repeat and not must_end.any():
        return log_probabilities
    tokens = torch.arange(log_probabilities.shape[1], device=texts.device)
    if length < len(special.opening):
        return log_probabilities.masked_fill(tokens != special.opening[length], -torch.inf)
    is_end = tokens == special.end
    is_barred = (must_end[:, None] & ~is_end if may_end else is_end).expand_as(log_probabilities)
    if not may_repeat:
        ngrams = texts.unfold(1, size, 1)  # (rows, ngrams, size)
        repeats = (ngrams[:, :, :-1] == texts[:, None, length - size + 1 :]).all(2)
        counts = torch.zeros_like(log_probabilities).scatter_add(1, ngrams[:, :, -1], repeats.to(log_probabilities))
        is_barred = is_barred | (counts > 0)
        is_barred = is_barred & ~(is_barred.all(1, keepdim=True) & is_end)  # with no token left, a short text must do
    return log_probabilities.masked_fill(is_barred, -torch.inf)


def beam_search(
    decoder: StepDecoder, sources: Sequence[Sequences], special: SpecialIds, search: TextSearch, n_best: int = 1
) -> list[list[Hypothesis]]:
    """Return a beam's worth of hypotheses for each example, and at least `n_best` if there are so many, by falling
    rank.

    No example affects another.
    """
    limits, width = search.limits(sources) + len(special.opening), max(search.beam, n_best)
    device = limits.device
    finished: list[list[Hypothesis]] = [[] for _ in limits]
    examples = torch.arange(len(limits), device=device)  # those still being searched
    totals = torch.zeros(len(limits), 1, device=device)  # (examples, beams)
    prefixes = torch.full((len(limits), 1), special.prompt[-1], device=device)  # (examples * beams, length)
    covered = torch.zeros(len(limits), 1, device=device)  # (examples * beams, source)
    state = primed(decoder, sources, special)

    while len(examples):
        log_probabilities, attention, stepped = decoder.step(prefixes[:, -1], state)
        length, beams, covered = prefixes.shape[1], totals.shape[1], covered + attention
        must_end = (limits[examples] < length).repeat_interleave(beams)
        allowed = constrain(log_probabilities, prefixes[:, 1:], special, search, must_end)
        candidates, tokens, parents = _candidates(allowed, totals, width)
        divisor, ends = search.divisor(length), tokens == special.end

        ended = (ends & candidates.isfinite())[:, :width].nonzero(as_tuple=True)
        if len(ended[0]):
            scores, rows = candidates[ended], parents[ended]
            ranks = scores / divisor + search.for_coverage(covered[rows])
            columns = map(Tensor.tolist, (examples[ended[0]], prefixes[rows, 1:], scores, ranks))
            for example, *found in zip(*columns, strict=True):
                own = [*finished[example], Hypothesis(*found)]
                finished[example] = sorted(own, key=lambda each: -each.rank)[:width]

        totals, kept = candidates.masked_fill(ends, -torch.inf).topk(min(width, candidates.shape[1]))
        # An example is done when its best open hypothesis, ranked as it stands, would not enter its full list.
        to_beat = [best[-1].rank if len(best := finished[each]) == width else -torch.inf for each in examples.tolist()]
        goes_on = totals[:, 0] / divisor > torch.tensor(to_beat, device=device)
        parents, tokens = parents.gather(1, kept), tokens.gather(1, kept)
        if not (all_go_on := bool(goes_on.all())):
            examples, totals, parents, tokens = (each[goes_on] for each in (examples, totals, parents, tokens))
        parents, same_rows = parents.flatten(), all_go_on and totals.shape[1] == beams
        prefixes = torch.cat([prefixes.index_select(0, parents), tokens.view(-1, 1)], 1)
        covered = covered.index_select(0, parents)
        # What no step changes is the same in all beams of an example.
        state = tuple(
            new if new is old and same_rows else new.index_select(0, parents)
            for new, old in zip(stepped, state, strict=True)
        )
    return finished


def _candidates(log_probabilities: Tensor, totals: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return each example's best continuations, sorted: their totals, tokens and parents' rows, each (examples,
    candidates).

    Each beam ends in one way, so the width and one from each, and twice the width in all, leave enough to go on.
    """
    best, tokens = top_k(log_probabilities, min(width + 1, log_probabilities.shape[1]))
    extended = (totals.view(-1, 1) + best).view(len(totals), -1)
    candidates, chosen = extended.topk(min(2 * width, extended.shape[1]))
    first_rows = totals.shape[1] * torch.arange(len(totals), device=totals.device)[:, None]
    return candidates, tokens.view_as(extended).gather(1, chosen), first_rows + chosen // best.shape[1]


def sample_texts(
    decoder: StepDecoder,
    sources: Sequence[Sequences],
    special: SpecialIds,
    search: TextSearch,
    seeds: Sequence[int],
    count: int,
) -> list[list[Hypothesis]]:
    """Return `count` independent texts for each example, by falling rank. Its draws depend only on its own one of
    `seeds`.
    """
    assert search.sampling
    limits = search.limits(sources) + len(special.opening)
    randoms = [np.random.default_rng([search.sampling.seed, seed, draw]) for seed in seeds for draw in range(count)]
    rows = torch.arange(len(randoms), device=limits.device)  # those that have not ended
    prefixes = torch.full((len(rows), 1), special.prompt[-1], device=limits.device)
    totals, covered = limits.new_zeros(len(rows), dtype=torch.float32), limits.new_zeros(len(rows), 1)
    state = tuple(tensor.repeat_interleave(count, 0) for tensor in primed(decoder, sources, special))
    found: list[list[Hypothesis]] = [[] for _ in seeds]

    while len(rows):
        log_probabilities, attention, state = decoder.step(prefixes[:, -1], state)
        length = prefixes.shape[1]
        allowed = constrain(log_probabilities, prefixes[:, 1:], special, search, limits[rows // count] < length)
        tokens = _draw(allowed, search.sampling, totals.new_tensor([randoms[row].random() for row in rows.tolist()]))
        totals, covered = totals + log_probabilities.gather(1, tokens)[:, 0], covered + attention
        ends = tokens[:, 0] == special.end
        ranks = totals / search.divisor(length) + search.for_coverage(covered)
        for row, *parts in zip(*(each[ends].tolist() for each in (rows, prefixes[:, 1:], totals, ranks)), strict=True):
            found[row // count].append(Hypothesis(*parts))
        rows, prefixes, totals, covered = (
            each[~ends] for each in (rows, torch.cat([prefixes, tokens], 1), totals, covered)
        )
        state = tuple(tensor[~ends] for tensor in state) if ends.any() else state
    return [sorted(own, key=lambda each: -each.rank) for own in found]


def _draw(log_probabilities: Tensor, sampling: Sampling, uniform: Tensor) -> Tensor:
    """Return a token for each row, (rows, 1), from a `uniform` number in [0, 1)."""
    if uniform.is_mps:  # which has no float64
        return _draw(log_probabilities.cpu(), sampling, uniform.cpu()).to(uniform.device)
    if sampling.top_k and sampling.top_k < log_probabilities.shape[1]:
        least = log_probabilities.topk(sampling.top_k).values[:, -1:]
        log_probabilities = log_probabilities.masked_fill(log_probabilities < least, -torch.inf)
    relative = log_probabilities - log_probabilities.amax(1, keepdim=True)
    cumulative = (relative.double() / sampling.temperature).exp().cumsum(1)
    # The first token whose sum reaches a point in (0, total] has a share of its own.
    return torch.searchsorted(cumulative, (1 - uniform[:, None]).clamp(min=1e-12) * cumulative[:, -1:])
