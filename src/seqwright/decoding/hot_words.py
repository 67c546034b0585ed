"""Hot words are favoured by a search, through an automaton (Aho and Corasick, 1975) that follows their spellings.

Each token that goes on with a hot word gains at once, which keeps the word in the beam. A path that leaves the word
unfinished pays that back.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from seqwright.decoding.cpu_kernels.flat_arrays import HotWords, frozen


def hot_word_automaton(
    spellings: Sequence[Sequence[int]], classes: int, separator: int | None, score: float
) -> HotWords:
    """Return the automaton that adds `score` for each token of a finished spelling, the `separator` aside.

    With a separator, a spelling counts only between two of them, or at an end of the text.
    """
    edge = [] if separator is None else [separator]
    patterns = [_squeezed([*edge, *each, *edge], separator) for each in spellings]
    used = sorted({token for pattern in patterns for token in pattern})
    columns = np.zeros(classes, np.int32)  # column 0 stands for all other classes
    columns[used] = 1 + np.arange(len(used))

    children: list[dict[int, int]] = [{}]
    matched, rewards = [0.0], [0.0]
    for pattern in patterns:
        state = 0
        for token in pattern:
            if (child := children[state].setdefault(int(columns[token]), len(children))) == len(children):
                children.append({})
                matched.append(matched[state] + score * (token != separator))
                rewards.append(0.0)
            state = child
        rewards[state] = matched[state]

    following = np.zeros((len(children), len(used) + 1), np.int32)
    advances, settled = np.zeros((2, len(children)))  # what is lent to a state, and what of its path is earned
    pending = deque([(0, 0)])  # each state, with its longest proper suffix that is one too
    while pending:
        state, suffix = pending.popleft()
        following[state] = following[suffix]
        for column, child in children[state].items():
            fallback = int(following[state, column])
            settled[child] = max(settled[state], rewards[child])
            rewards[child] = rewards[child] - settled[state] if rewards[child] else rewards[fallback]
            advances[child] = max(matched[child] - settled[child], advances[fallback], key=abs)
            pending.append((child, fallback))
            following[state, column] = child

    if separator is not None and patterns:  # a second separator in a row changes nothing
        parted = np.unique(following[:, columns[separator]])
        following[parted, columns[separator]] = parted
    first = int(following[0, columns[separator]]) if separator is not None else 0
    gains = np.add(rewards, advances)[following] - advances[:, None]
    at_end = -advances
    if separator is not None:
        closing = following[:, columns[separator]]
        gains[closing == np.arange(len(closing)), columns[separator]] = 0
        at_end = gains[:, columns[separator]] - advances[closing]
    tables = frozen(columns, np.int32), frozen(following, np.int32), frozen(gains, np.float32)
    return HotWords(*tables, frozen(at_end, np.float32), first, float(gains.max(initial=0)))


def _squeezed(tokens: Sequence[int], separator: int | None) -> list[int]:
    return [token for index, token in enumerate(tokens) if not (index and token == separator == tokens[index - 1])]


NO_HOT_WORDS = hot_word_automaton([], 0, None, 0)
