"""This module drafts the vocabulary, the network and the batches of a translator, from the amount of its text."""

import math
from collections.abc import Mapping, Sequence

from seqwright.data import OUTPUT
from seqwright.init.field_settings import Section
from seqwright.settings.yaml import Commented

# A piece that training seldom sees is not learnt (Sennrich and Zhang, 2019), and each one costs time at every token.
_CHARACTERS_PER_PIECE = 750
_FEWEST_PIECES, _MOST_PIECES = 1000, 8000
_ALPHABETS = 3  # so many pieces at least for each distinct character, of which Chinese has thousands
_SAMPLED_TEXTS = 500_000
_FEW_PAIRS = 200_000  # which a network learns by heart unless it has more dropout
_CHARACTERS_PER_TOKEN = 4
_FEWEST_BATCHES, _FEWEST_PAIRS_IN_A_BATCH = 40, 8
_FEWEST_TOKENS, _MOST_TOKENS = 256, 2048  # in a batch


def with_translator(inputs: Mapping[str, Section], output: Section, sides: Sequence[Sequence[str]]) -> Section:
    """Return the sections `inputs`, `output` and `train`. `sides` are the sources and the targets of training."""
    [(name, input)] = inputs.items()
    characters, alphabet = 0, set[str]()
    for texts in sides:
        stride = 1 + len(texts) // _SAMPLED_TEXTS
        sample = "".join(texts[::stride])
        characters, alphabet = characters + stride * len(sample), alphabet.union(sample)
    pieces = min(max(characters // _CHARACTERS_PER_PIECE, _FEWEST_PIECES), _MOST_PIECES)
    pieces = round(max(pieces, _ALPHABETS * len(alphabet)), -3)
    blocks = {"depth": 4, "dropout": 0.2 if len(sides[0]) <= _FEW_PAIRS else 0.1}
    layers = Commented([{"transformer": blocks}], "for a GPU and a large corpus, add `size: 512, heads: 8`")
    output = output | {
        "tokenizer": Commented({"type": "sentencepiece", "size": pieces}, "subwords, as many as this text can teach"),
        "share_embedding_with": Commented([name], "one vocabulary for both languages"),
        "decoder": dict(blocks),
    }
    batch_size = _batch_size(characters / len(sides) / _CHARACTERS_PER_TOKEN, len(sides[0]))
    train = {"batch_size": batch_size, "batch_unit": Commented("tokens", "such batches hold almost no padding")}
    return {"inputs": {name: input | {"layers": layers}}, OUTPUT: output, "train": train}


def _batch_size(tokens: float, pairs: int) -> int:
    usual = min(max(tokens / _FEWEST_BATCHES, _FEWEST_TOKENS), _MOST_TOKENS)
    return int(2 ** round(math.log2(max(usual, _FEWEST_PAIRS_IN_A_BATCH * tokens / pairs))))
