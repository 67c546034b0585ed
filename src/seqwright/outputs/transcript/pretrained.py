"""After a base model, a transcript's tokens are the letters of that model's own head, or else letters or words."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from seqwright.pretrained.wav2vec2 import BLANK
from seqwright.tokenizers.base import NO_TOKEN, UNKNOWN, OneCaseTokenizer

_LEAST_SPELLED = 0.9  # of the characters; punctuation and a few accents are soon learnt
_MOST_NEW_WORDS, _MANY_NEW_WORDS = 0.005, 0.04  # of those in the dev data
_FEWEST_USES = 5  # of a typical word


def can_spell(labels: Sequence[str], transcripts: Sequence[str]) -> bool:
    """Tell whether a head with these `labels` knows nearly all characters of the `transcripts`, in either case."""
    counts, known = Counter("".join(transcripts).lower()), {label.lower() for label in labels}
    return sum(count for letter, count in counts.items() if letter in known) >= _LEAST_SPELLED * counts.total()


def published_letters(labels: Sequence[str]) -> OneCaseTokenizer:
    """Return the tokenizer of a head with these `labels`."""
    tokens = [label for label in labels if label != BLANK]
    return OneCaseTokenizer(tokens=tokens, unknown=tokens.index(UNKNOWN) if UNKNOWN in tokens else NO_TOKEN)


def rows_of_letters(labels: Sequence[str], tokens: Sequence[str]) -> list[int | None]:
    """Return the row of each of the `tokens` among the `labels`, and last that of the blank.

    A letter takes the row of its other case if that is the head's only one; of `a` and `A`, the commoner does.
    """
    free = {label: row for row, label in enumerate(labels)}
    rows = [free.pop(token if token in free else token.swapcase(), None) for token in tokens]
    return [*rows, free.get(BLANK)]


def has_closed_vocabulary(train: Sequence[str], dev: Sequence[str]) -> bool:
    """Tell whether whole words can be the tokens, as hardly any word of `dev` is new and most are used often."""
    uses = _uses(train)
    return bool(uses) and _share_of_new_words(train, dev) <= _MOST_NEW_WORDS and median(uses.values()) >= _FEWEST_USES


def has_open_vocabulary(train: Sequence[str], dev: Sequence[str]) -> bool:
    """Tell whether so many words are new that a model must know how to spell, which takes many hours to learn."""
    return _share_of_new_words(train, dev) > _MANY_NEW_WORDS


def _uses(texts: Sequence[str]) -> Counter[str]:
    return Counter(word for text in texts for word in set(text.split()))


def _share_of_new_words(train: Sequence[str], dev: Sequence[str]) -> float:
    """If dev data is still to be set aside, its new words will be those that only one transcript has."""
    uses, words = _uses(train), [word for text in dev or train for word in text.split()]
    return sum(uses[word] <= (0 if dev else 1) for word in words) / len(words) if words else 1
