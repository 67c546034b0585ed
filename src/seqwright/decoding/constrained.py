"""This beam search finds texts that hold given terms.

As in the grid search of Hokamp and Liu (2017), hypotheses compete only with those that have placed as many terms. A
term that the model would never choose gets no hint of its place from its own probability. So it also counts as likely
while the decoder attends to the words that it translates, which lets it take the place of the model's own choice.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from seqwright.data import Sequences
from seqwright.decoding.autoregressive import Hypothesis, SpecialIds, StepDecoder, TextSearch, constrain, primed

_BEAMS_IN_ALL = 4  # an example's hypotheses, in beams, however many terms it has
_ANYWHERE = 0.01  # the probability that a term gets from attention alone
_INNER = 0.5  # the least that a term's later tokens count as, in probability


@dataclass(frozen=True)
class Term:
    """A `Term` must stand in a text, in one of its `spellings`."""

    spellings: Sequence[tuple[int, ...]]
    steps: slice  # of the first source, which it translates
    ends_word: bool = True  # else more letters may follow, as an inflection's
    displaces: Sequence[int] = ()  # the tokens with which the model's own translation of those steps starts


@dataclass(frozen=True)
class _Beam:
    example: int
    row: int  # in the decoder's state
    pending: frozenset[int]  # of the example's terms
    tokens: tuple[int, ...] = ()
    score: float = 0  # the true log-probability
    merit: float = 0  # what it is ranked by
    owed: tuple[int, ...] = ()  # the rest of the term that it has begun
    must_part: bool = False  # whether the token after that must not go on with its last word


def search_with_terms(
    decoder: StepDecoder,
    sources: Sequence[Sequences],
    special: SpecialIds,
    search: TextSearch,
    terms: Sequence[Sequence[Term]],
    limits: Sequence[int],
    continues_word: Tensor,
    n_best: int = 1,
) -> list[list[Hypothesis]]:
    """Do as `beam_search` for the examples that have `terms`.

    Past its one of the `limits`, a text gets only the terms that it lacks. `continues_word` marks such tokens.
    """
    width, device = max(search.beam, n_best), sources[0].lengths.device
    finished: list[list[Hypothesis]] = [[] for _ in terms]
    beams = [_Beam(example, example, frozenset(range(len(own)))) for example, own in enumerate(terms) if own]
    state = primed(decoder, sources, special)

    while beams:
        rows = torch.tensor([beam.row for beam in beams], device=device)
        prefixes = torch.tensor([[special.prompt[-1], *beam.tokens] for beam in beams], device=device)
        scores, attention, state = decoder.step(prefixes[:, -1], tuple(each.index_select(0, rows) for each in state))
        length = prefixes.shape[1]
        is_late = torch.tensor([limits[beam.example] < length for beam in beams], device=device)
        allowed = constrain(scores, prefixes[:, 1:], special, search, is_late).clone()
        allowed[[row for row, beam in enumerate(beams) if beam.pending], special.end] = -torch.inf
        must_part = torch.tensor([beam.must_part for beam in beams], device=device)
        allowed.masked_fill_(must_part[:, None] & continues_word.to(device), -torch.inf)
        best = allowed.topk(min(width + 1, allowed.shape[1]))
        free = [zip(*pair, strict=True) for pair in zip(best.indices.tolist(), best.values.tolist(), strict=True)]
        focus = (attention / attention.amax(1, keepdim=True).clamp(min=1e-9)).tolist()

        banks = defaultdict[int, defaultdict[int, list[_Beam]]](lambda: defaultdict(list))  # by example and terms left
        for row, (beam, own) in enumerate(zip(beams, scores.cpu().numpy(), strict=True)):
            wanted = terms[beam.example] if length > len(special.opening) else ()
            for longer in _continuations(replace(beam, row=row), wanted, free[row], own, focus[row]):
                banks[beam.example][len(longer.pending)].append(longer)

        beams, divisor = [], search.divisor(length)
        for example, own_banks in banks.items():
            share = min(width, math.ceil(_BEAMS_IN_ALL * width / len(own_banks)))
            kept = [beam for bank in own_banks.values() for beam in sorted(bank, key=lambda each: -each.merit)[:share]]
            ended = [each for each in kept if each.tokens[-1] == special.end]
            found = [Hypothesis(list(each.tokens[:-1]), each.score, each.merit / divisor) for each in ended]
            finished[example] = sorted([*finished[example], *found], key=lambda each: -each.rank)[:width]
            to_beat = finished[example][-1].rank if len(finished[example]) == width else -math.inf
            beams += [each for each in kept if each.tokens[-1] != special.end and each.merit / divisor > to_beat]
    return finished


def _continuations(
    beam: _Beam,
    terms: Sequence[Term],
    free: Iterator[tuple[int, float]],
    scores: Sequence[float],
    focus: Sequence[float],
) -> Iterator[_Beam]:
    """Yield a beam with the next token of its term; or else with each `free` token, and each start of a term."""

    def extended(token: int, merit: float) -> _Beam:
        return replace(
            beam, tokens=(*beam.tokens, token), score=beam.score + float(scores[token]), merit=beam.merit + merit
        )

    if beam.owed:
        yield replace(extended(beam.owed[0], max(float(scores[beam.owed[0]]), math.log(_INNER))), owed=beam.owed[1:])
        return
    looks = [max(focus[term.steps], default=0) for term in terms]
    for token, score in free:
        if score > -math.inf:
            displaced = max(
                (look for term, look in zip(terms, looks, strict=True) if token in term.displaces), default=0
            )
            yield replace(extended(token, score + math.log(1.001 - displaced)), must_part=False)
    for index in sorted(beam.pending) if terms else ():
        term = terms[index]
        own = sum(math.exp(scores[token]) for token in term.displaces)
        for first, *rest in term.spellings:
            merit = math.log(min(math.exp(scores[first]) + looks[index] * (own + _ANYWHERE), 1) + 1e-30)
            yield replace(
                extended(first, merit), pending=beam.pending - {index}, owed=tuple(rest), must_part=term.ends_word
            )
