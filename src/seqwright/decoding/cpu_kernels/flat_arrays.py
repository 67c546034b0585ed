"""Python hands the kernels this flat data."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Row = Any  # one element of a structured array, which a kernel reads and writes by attribute

ROOT = 0  # of a lexicon's tree, between words; of a model's tree, the empty context
NONE = -1  # no class, or no node
UNKNOWN_WORD = -1
NO_WORD = -2
HOT_SHIFT = 42
NEVER = -99.0  # how ARPA files write log10(0)


def frozen(array: Array, dtype: type[np.generic] | np.dtype[Any]) -> Array:
    """Return a read-only view. Numba compiles anew for each mix of read-only and writable arrays, and maps are
    read-only.
    """
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


class Ngrams(NamedTuple):
    """`Ngrams` hold a back-off model as a prefix tree; `NgramTree` describes each array."""

    last_words: Array
    probabilities: Array
    suffixes: Array
    backoffs: Array
    children: Array


# The entries of one order in a KenLM file. A probability of 31 bits is a float32 without its sign.
_LEVEL_FIELDS = [
    "first",  # the node of its first entry
    "count",  # of entries, or of a hash table's buckets
    *("start", "stride"),  # where the entries begin, and the size of each, in bits
    "word_bits",  # an entry of a trie begins with a word, and one of a hash table with its key
    *("probability", "probability_bits", "backoff", "backoff_bits"),  # each field's offset in an entry, and its size
    *("probability_bins", "backoff_bins"),  # the byte at which the values of a quantized field begin, or 0
    *("pointer", "pointer_bits"),  # to the entry's first child in a trie
    *("bounds", "bound_count"),  # of compressed pointers: the first entry with each value of their high bits
]
LEVEL = np.dtype([(name, np.int64) for name in _LEVEL_FIELDS], align=True)
# An n-gram's last word, and the nodes of the n-gram without that word and without its first.
LINK = np.dtype([("word", np.int32), ("prefix", np.int32), ("suffix", np.int32)], align=True)


class Kenlm(NamedTuple):
    """`Kenlm` holds a back-off model as KenLM's binary file. Its nodes are the entries below the highest order."""

    content: Array  # uint8
    levels: Array  # (order,) LEVEL
    links: Array  # (nodes,) LINK, of the nodes that a look-up has reached
    is_trie: bool


class Lexicon(NamedTuple):
    """A `Lexicon` holds spellings as a prefix tree."""

    tokens: Array  # (nodes,) the class that leads to each node
    children: Array  # (nodes + 1,) a node's children run from its entry to the next
    endings: Array  # (nodes + 1,) and so do its entries in `words`
    words: Array  # (spellings,)
    initials: Array  # (classes,) the root's child by each class, or NONE


class HotWords(NamedTuple):
    """`HotWords` is an automaton over classes. A hypothesis keeps its state in its key, from `HOT_SHIFT` bits up."""

    columns: Array  # (classes,) each one's column in the next two; empty if there are no hot words
    following: Array  # (states, columns)
    gains: Array  # (states, columns) what that move adds to a score
    at_end: Array  # (states,) what is added if the path ends there
    first: int  # the state at the start
    ceiling: float  # of the gains


class Graph(NamedTuple):
    """A `Graph` says which paths exist, and what scores them. None of it depends on a search's settings."""

    lexicon: Lexicon
    ngrams: Ngrams | Kenlm
    hot_words: HotWords
    model_ids: Array  # by word or by class; empty without a model
    transitions: Array  # [new, previous]; may be empty
    best_transitions: Array  # (classes,) the highest from each class
    unknown_id: int  # in the model
    blank: int
    separator: int
    by_token: bool  # the model and the history follow tokens, not words
    free: bool  # there is no lexicon: each class stands for a word of its own
    closed: bool  # every spelling ends in the separator


class Options(NamedTuple):
    """`Options` are a search's settings."""

    look_ahead: Array  # (nodes,) an estimate of the model's score for the word under way; empty for none
    beam: int
    token_beam: int
    threshold: float
    lm_weight: float
    lm_ceiling: float  # no weighted score of the model, and no weighted look-ahead, is higher
    word_score: float
    unknown_score: float  # -inf for never
    silence_score: float
    log_add: bool
    by_history: bool


HYPOTHESIS = np.dtype(
    [
        ("score", np.float64),
        ("mass", np.float64),  # for log_add: the sum over the merged paths of exp(their score - `score`)
        (
            "key",
            np.int64,
        ),  # with `node` and `last`, what hypotheses must share to merge: `context`, or a history's hash
        ("node", np.int32),  # in the lexicon
        ("last", np.int32),  # the class of the last frame
        ("context", np.int32),  # in the model
        ("word", np.int32),  # that ended on the last frame
        ("step", np.int32),  # its newest step in the trail
        ("slot", np.int32),  # in the hash table
    ],
    align=True,
)
STEP = np.dtype([("previous", np.int32), ("last", np.int32), ("word", np.int32)], align=True)
TALLY = np.dtype(
    [
        ("frames", np.int64),  # that have been searched
        ("hypotheses", np.int64),  # in the beam
        ("steps", np.int64),  # in the trail
        ("candidates", np.int64),  # in the pool
        ("best", np.float64),  # among the candidates
        ("floor", np.float64),  # no candidate below it can enter the next beam
        ("margin", np.float64),  # how far the floor may lie below the best
    ],
    align=True,
)


class Workspace(NamedTuple):
    """A `Workspace` holds all that changes during a search."""

    tally: Array  # one TALLY
    beam: Array  # HYPOTHESIS, after the frames so far
    pool: Array  # HYPOTHESIS, the candidates for the next frame
    table: Array  # open-addressed, of a size that is a power of two: indices into the pool, or NONE
    scratch: Array  # float64, as long as the pool
    trail: Array  # STEP: each hypothesis's path, as a list linked from its end
