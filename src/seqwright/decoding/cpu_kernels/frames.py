"""These kernels are the beam search over frames: the moves of a hypothesis, their scores, and the choice of a beam.

A hypothesis stands at a node of the lexicon's tree. On each frame it lingers there, or takes a token to a child,
where it may go on or end a word and return to the root. A search without a lexicon is the same search on a tree in
which each class is a word.
"""

import math

import numpy as np

from seqwright.decoding.cpu_kernels.flat_arrays import (
    HOT_SHIFT,
    NO_WORD,
    NONE,
    ROOT,
    UNKNOWN_WORD,
    Array,
    Graph,
    Options,
    Row,
    Workspace,
)
from seqwright.decoding.cpu_kernels.ngrams import follow
from seqwright.ops.jit import borrowing_kernel, inline

_MULTIPLIER = 0x2545F4914F6CDD1D  # odd, with well-mixed bits


@inline
def hashed(seed: int, value: int) -> int:
    product = (seed + value + 2) * _MULTIPLIER  # values start at -1, and zero would stay zero
    return product ^ ((product >> 32) & 0xFFFFFFFF)


@inline
def empty_pool(work: Workspace) -> None:
    tally = work.tally[0]
    for index in range(tally.candidates):
        work.table[work.pool[index].slot] = NONE
    tally.candidates, tally.best = 0, -math.inf


@inline
def is_full(work: Workspace) -> bool:
    return bool(work.tally[0].candidates == len(work.pool))


@inline
def offer(
    work: Workspace, log_add: bool, parent: Row, score: float, key: int, context: int, node: int, last: int, word: int
) -> None:
    """Add a candidate that follows `parent`, or merge it with the one in its state. The better one's path stays."""
    tally = work.tally[0]
    if score < tally.floor or is_full(work):
        return
    mask = len(work.table) - 1
    slot = hashed(key, (node << 24) + last) & mask
    while work.table[slot] != NONE:
        held = work.pool[work.table[slot]]
        if held.key == key and held.node == node and held.last == last:
            if score <= held.score:
                if log_add:
                    held.mass += math.exp(score - held.score)
                return
            if log_add:
                held.mass = held.mass * math.exp(held.score - score) + 1
            break
        slot = (slot + 1) & mask
    else:
        work.table[slot] = tally.candidates
        held = work.pool[tally.candidates]
        held.key, held.node, held.last, held.slot, held.mass = key, node, last, slot, 1.0
        tally.candidates += 1
    held.score, held.context, held.word, held.step = score, context, word, parent.step
    if score > tally.best:
        tally.best = score
        tally.floor = max(tally.floor, score - tally.margin)


@inline
def raise_floor(work: Workspace, beam: int) -> int:
    """Lift the floor to the `beam`-th best candidate. Return how many that lie right on it still fit in the beam.

    The floor is a score that the next beam is already known to lie above. It rises while candidates arrive, so most are
    turned away by one comparison, before they cost a look-up in the model or in the hash table.
    """
    tally = work.tally[0]
    count = 0
    for index in range(tally.candidates):
        work.scratch[count] = work.pool[index].score
        count += work.pool[index].score >= tally.floor
    if count <= beam:
        return beam
    tally.floor, ties = _nth_highest(work.scratch, count, beam)
    return ties


@inline
def fill_beam(work: Workspace, options: Options) -> None:
    """Make the best candidates the beam, and add their steps to the trail."""
    tally = work.tally[0]
    if options.log_add:
        for index in range(tally.candidates):
            if work.pool[index].mass > 1:
                work.pool[index].score += math.log(work.pool[index].mass)
    ties = raise_floor(work, options.beam)
    count, floor = 0, tally.floor
    for index in range(tally.candidates):  # each is copied, and the next overwrites it unless it stays: no branch
        score = work.pool[index].score
        work.beam[count] = work.pool[index]
        ties -= score == floor
        count += (score > floor) | ((score == floor) & (ties >= 0))
    best, highest = 0, -math.inf
    for index in range(count):
        kept, step = work.beam[index], work.trail[tally.steps + index]
        step.previous, step.last, step.word = kept.step, kept.last, kept.word
        kept.step = tally.steps + index
        if kept.score > highest:
            best, highest = index, kept.score
    # The best goes first, where it sets a high floor for the next frame at once.
    work.beam[count] = work.beam[0]
    work.beam[0] = work.beam[best]
    work.beam[best] = work.beam[count]
    tally.hypotheses = count
    tally.steps += count


@inline
def _nth_highest(values: Array, count: int, rank: int) -> tuple[float, int]:
    """Return the `rank`-th highest of the first `count` values, and how many up to there equal it. It overwrites them.

    A quickselect whose passes have no branch on the data, which would be mispredicted half of the time.
    """
    while True:
        first, middle, last = values[0], values[count >> 1], values[count - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        above = equal = 0
        for index in range(count):
            above += values[index] > pivot
            equal += values[index] == pivot
        if above < rank <= above + equal:
            return pivot, rank - above
        side = 1.0 if rank <= above else -1.0
        rank -= 0 if rank <= above else above + equal
        kept = np.uint64(0)  # unsigned, or numba tests each index for wrapping around
        for index in range(count):
            value = values[index]
            values[kept] = value
            kept += np.uint64(side * value > side * pivot)
        count = int(np.int64(kept))


_ROUNDING = 1e-4  # a bound is summed in another order than the score that it bounds


@borrowing_kernel("the beam search")
def search(graph: Graph, options: Options, work: Workspace, scores: Array, rankings: Array) -> int:
    """Advance over `scores` (frames, classes), whose classes `rankings` lists from the worst to the best.

    Returns the number of frames done, which falls short if the pool or the trail needs more room.
    """
    tally = work.tally[0]
    for frame in range(len(scores)):
        if tally.steps + min(options.beam, len(work.pool)) > len(work.trail):
            return frame
        empty_pool(work)
        # A sum cannot be taken back, so log_add takes two passes. The first finds the best candidate, which settles
        # who passes the threshold, and the second sums those from zero.
        for passes_left in range(int(options.log_add), -1, -1):
            for index in range(tally.candidates):
                work.pool[index].mass = 0.0
            tally.margin = 0.0 if passes_left else options.threshold
            tally.floor = tally.best - tally.margin
            _offer_moves(graph, options, work, scores[frame], rankings[frame])
            if is_full(work):
                return frame
        fill_beam(work, options)
        tally.frames += 1
    return len(scores)


@inline
def _offer_moves(graph: Graph, options: Options, work: Workspace, scores: Array, ranking: Array) -> None:
    """Offer every move that can reach the floor. Lingering is cheap and usually best, so it sets the floor first."""
    tally, lexicon, top = work.tally[0], graph.lexicon, len(ranking) - 1
    least = scores[ranking[len(ranking) - options.token_beam]]
    for index in range(tally.hypotheses):
        _linger(graph, options, work, work.beam[index], scores, least if graph.free else -math.inf)
    if work.beam[0].last == NONE and graph.separator == NONE and not graph.free:
        least = -math.inf  # on ASG's first frame there is nothing to linger on, so some word must begin
    top -= ranking[top] == graph.blank  # the best class that can be a token
    review_at = options.beam + 1

    for index in range(tally.hypotheses):
        parent = work.beam[index]
        reach = parent.score + _most_to_gain(graph, options, parent)
        if reach + scores[ranking[top]] < tally.floor:
            continue
        # The root may have thousands of children. It tries the best classes first, and stops at a hopeless one.
        at_root, first = parent.node == ROOT, lexicon.children[parent.node]
        for place in range(top + 1 if at_root else lexicon.children[parent.node + 1] - first):
            token = ranking[top - place] if at_root else lexicon.tokens[first + place]
            if scores[token] < least or reach + scores[token] < tally.floor:
                if at_root:
                    break
                continue
            child = lexicon.initials[token] if at_root else first + place
            if child != NONE:
                score = _emitting(graph, options, work, parent, scores, token)
                _descend(graph, options, work, parent, child, token, score)
            if tally.candidates >= review_at and not options.log_add:
                raise_floor(work, options.beam)
                review_at = tally.candidates + options.beam


@inline
def _linger(graph: Graph, options: Options, work: Workspace, parent: Row, scores: Array, least: float) -> None:
    """Stay at the node: on a blank, on the last token once more or, between words, on the separator."""
    pause = graph.separator if parent.node == ROOT and not graph.free else NONE
    held = parent.last
    if held == graph.blank or held == pause or (parent.node == ROOT and graph.closed):
        held = NONE
    for move in range(3):
        token = graph.blank if move == 0 else held if move == 1 else pause
        if token != NONE and scores[token] >= least:
            score = _emitting(graph, options, work, parent, scores, token)
            offer(work, options.log_add, parent, score, parent.key, parent.context, parent.node, token, NO_WORD)


@inline
def _descend(
    graph: Graph, options: Options, work: Workspace, parent: Row, child: int, token: int, score: float
) -> None:
    """Take `token` to `child`, and there go on with the word, or end it."""
    lexicon = graph.lexicon
    # CTC reads two equal frames as one token. So does ASG where they would make a whole word.
    merges = token == parent.last and graph.blank != NONE
    can_end = not (token == parent.last and parent.node == ROOT) and (graph.closed or not merges)
    key, context = parent.key, parent.context
    if graph.by_token:
        score, key, context = _after(graph, options, parent, score, token)
    score -= _looking_ahead(options, parent.node)
    hot, favoured = graph.hot_words, NONE
    if len(hot.columns):
        score += hot.gains[parent.key >> HOT_SHIFT, hot.columns[token]]
        favoured = hot.following[parent.key >> HOT_SHIFT, hot.columns[token]]
        key = _keyed(key, favoured)

    if not merges and lexicon.children[child] < lexicon.children[child + 1]:
        going_on = score + _looking_ahead(options, child)
        offer(work, options.log_add, parent, going_on, key, context, child, token, NO_WORD)

    first, count = lexicon.endings[child], lexicon.endings[child + 1] - lexicon.endings[child]
    score += options.word_score if count else options.unknown_score
    if score == -math.inf or not (can_end or (graph.closed and not count)):
        return
    for index in range(first, first + max(count, 1)):
        word, ended = lexicon.words[index] if count else UNKNOWN_WORD, score
        if not graph.by_token:
            if score + options.lm_ceiling + _ROUNDING < work.tally[0].floor:
                return
            ended, key, context = _after(graph, options, parent, score, word)
        offer(work, options.log_add, parent, ended, _keyed(key, favoured), context, ROOT, token, word)


@inline
def _keyed(key: int, favoured: int) -> int:
    """Return `key` with a state among the hot words in its high bits, if there are any such words."""
    return key if favoured == NONE else (key & ((1 << HOT_SHIFT) - 1)) | (np.int64(favoured) << HOT_SHIFT)  # type: ignore[return-value]


@inline
def _emitting(graph: Graph, options: Options, work: Workspace, parent: Row, scores: Array, token: int) -> float:
    """Return the score of `parent` after a frame of `token`."""
    score: float = parent.score + scores[token]
    if len(graph.transitions) and work.tally[0].frames:
        score += graph.transitions[token, parent.last]
    return score + options.silence_score if token == graph.separator else score


@inline
def _after(graph: Graph, options: Options, parent: Row, score: float, unit: int) -> tuple[float, int, int]:
    """Return the score, key and context once the model has read `unit`, a word or a token."""
    context = ROOT
    if len(graph.model_ids):
        model_id = graph.unknown_id if unit == UNKNOWN_WORD else graph.model_ids[unit]
        probability, context = follow(graph.ngrams, parent.context, model_id)
        score += options.lm_weight * probability
    return score, hashed(parent.key, unit) if options.by_history else context, context


@inline
def _looking_ahead(options: Options, node: int) -> float:
    return float(options.lm_weight * options.look_ahead[node]) if len(options.look_ahead) else 0.0


@inline
def _most_to_gain(graph: Graph, options: Options, parent: Row) -> float:
    """Return an upper bound on what a move to a child adds, besides its class's score."""
    gain = options.lm_ceiling - _looking_ahead(options, parent.node) + graph.hot_words.ceiling + _ROUNDING
    gain += max(0.0, options.silence_score) + max(0.0, max(options.word_score, options.unknown_score))
    return gain + max(0.0, float(graph.best_transitions[parent.last])) if len(graph.transitions) else gain
