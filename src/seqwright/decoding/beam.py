"""Batched beam search over any decoder that can take one step at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from seqwright.data import Sequences
from seqwright.decoding.decoder import Decoder, Hypothesis, TextSearch, constrain


def beam_search(
    decoder: Decoder, sources: Sequence[Sequences], boundary: int, search: TextSearch, n_best: int = 1
) -> list[list[Hypothesis]]:
    """A beam's worth of hypotheses for each example, and at least `n_best` if there are so many, by falling rank.

    `boundary` starts and ends a text. No example affects another.
    """
    limits, width = search.limits(sources), max(search.beam, n_best)
    device = limits.device
    finished: list[list[Hypothesis]] = [[] for _ in limits]
    examples = torch.arange(len(limits), device=device)  # those still being searched
    totals = torch.zeros(len(limits), 1, device=device)  # (examples, beams)
    prefixes = torch.full((len(limits), 1), boundary, device=device)  # (examples * beams, length)
    covered = torch.zeros(len(limits), 1, device=device)  # (examples * beams, source)
    state = decoder.start(sources)

    while len(examples):
        log_probabilities, attention, stepped = decoder.step(prefixes[:, -1], state)
        length, beams, covered = prefixes.shape[1], totals.shape[1], covered + attention
        must_end = (limits[examples] < length).repeat_interleave(beams)
        allowed = constrain(log_probabilities, boundary, length > search.min_length, must_end)
        candidates, tokens, parents = _candidates(allowed, totals, width)
        divisor, ends = search.divisor(length), tokens == boundary

        ended = (ends & candidates.isfinite())[:, :width].nonzero(as_tuple=True)
        scores, rows = candidates[ended], parents[ended]
        ranks = scores / divisor + search.for_coverage(covered[rows])
        for example, *found in zip(
            *map(Tensor.tolist, (examples[ended[0]], prefixes[rows, 1:], scores, ranks)), strict=True
        ):
            finished[example] = sorted([*finished[example], Hypothesis(*found)], key=lambda each: -each.rank)[:width]

        totals, kept = candidates.masked_fill(ends, -torch.inf).topk(min(width, candidates.shape[1]))
        # An example is done when its best open hypothesis, ranked as it stands, would not enter its full list.
        to_beat = [best[-1].rank if len(best := finished[each]) == width else -torch.inf for each in examples.tolist()]
        goes_on = totals[:, 0] / divisor > torch.tensor(to_beat, device=device)
        same_rows = bool(goes_on.all()) and totals.shape[1] == beams
        examples, totals = examples[goes_on], totals[goes_on]
        parents, tokens = (chosen.gather(1, kept)[goes_on].flatten() for chosen in (parents, tokens))
        prefixes, covered = torch.cat([prefixes[parents], tokens[:, None]], 1), covered[parents]
        # What no step changes is the same in all beams of an example.
        state = tuple(
            new if new is old and same_rows else new.index_select(0, parents)
            for new, old in zip(stepped, state, strict=True)
        )
    return finished


def _candidates(log_probabilities: Tensor, totals: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each example's best continuations, sorted: their totals, tokens and parents' rows, each (examples, candidates).

    Each beam ends in one way, so the width and one from each, and twice the width in all, leave enough to go on.
    """
    best, tokens = log_probabilities.topk(min(width + 1, log_probabilities.shape[1]))
    extended = (totals.view(-1, 1) + best).view(len(totals), -1)
    candidates, chosen = extended.topk(min(2 * width, extended.shape[1]))
    first_rows = totals.shape[1] * torch.arange(len(totals), device=totals.device)[:, None]
    return candidates, tokens.view_as(extended).gather(1, chosen), first_rows + chosen // best.shape[1]
