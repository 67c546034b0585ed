"""The beam search over frames: the moves that a hypothesis can make, and what each scores.

A hypothesis stands at a node of the lexicon's tree. On each frame it lingers there, or takes a token to a child,
where it may go on or end a word and return to the root. A search without a lexicon is the same search on a tree in
which each class is a word.
"""

import math

from seqwright.decoding.kernels.jit import borrowing_kernel
from seqwright.decoding.kernels.layout import NO_WORD, NONE, ROOT, UNKNOWN_WORD, Array, Graph, Options, Row, Workspace
from seqwright.decoding.kernels.ngrams import look_up, shortened
from seqwright.decoding.kernels.pool import empty_pool, fill_beam, hashed, is_full, offer, raise_floor
from seqwright.ops.jit import inline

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
        offer(work, options.log_add, parent, ended, key, context, ROOT, token, word)


@inline
def _emitting(graph: Graph, options: Options, work: Workspace, parent: Row, scores: Array, token: int) -> float:
    """The score of `parent` after a frame of `token`."""
    score: float = parent.score + scores[token]
    if len(graph.transitions) and work.tally[0].frames:
        score += graph.transitions[token, parent.last]
    return score + options.silence_score if token == graph.separator else score


@inline
def _after(graph: Graph, options: Options, parent: Row, score: float, unit: int) -> tuple[float, int, int]:
    """The score, key and context once the model has read `unit`, a word or a token."""
    context = ROOT
    if len(graph.model_ids):
        model_id = graph.unknown_id if unit == UNKNOWN_WORD else graph.model_ids[unit]
        probability, match = look_up(graph.ngrams, parent.context, model_id)
        score += options.lm_weight * probability
        context = shortened(graph.ngrams, match)
    return score, hashed(parent.key, unit) if options.by_history else context, context


@inline
def _looking_ahead(options: Options, node: int) -> float:
    return float(options.lm_weight * options.look_ahead[node]) if len(options.look_ahead) else 0.0


@inline
def _most_to_gain(graph: Graph, options: Options, parent: Row) -> float:
    """An upper bound on what a move to a child adds, besides its class's score."""
    gain = options.lm_ceiling - _looking_ahead(options, parent.node) + _ROUNDING
    gain += max(0.0, options.silence_score) + max(0.0, max(options.word_score, options.unknown_score))
    return gain + max(0.0, float(graph.best_transitions[parent.last])) if len(graph.transitions) else gain
