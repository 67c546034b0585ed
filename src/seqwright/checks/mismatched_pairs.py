"""These checks find fields that do not belong together: out of line, shuffled against each other, or swapped.

Partners have related lengths, or at least related tokens. Each corpus of each split is judged by itself, so that a
correct one cannot hide a faulty one.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from seqwright.config import Config
from seqwright.data import OUTPUT, Array, Split, Stored
from seqwright.data.drift import sample_of
from seqwright.data.field import channel_names
from seqwright.data.lazy import evenly_spaced
from seqwright.findings import Code, Findings, Location, Severity, counted, quoted
from seqwright.outputs.capabilities import AlignsToFrames

_BLOCK = 40  # examples
_FARTHEST = 20  # lines
_UNRELATED, _RELATED = 0.35, 0.7  # correlations of log lengths
_MOST_BLOCKS_TRIED = 100
_LEAST_SPREAD = 0.05  # of log lengths in a block; in a file sorted by length there is none
_WORRYING_SHARE = 0.25  # of the blocks

_SAMPLE = 2000  # examples of a corpus
_CLEAR_SPREAD = 0.15  # of log lengths; with less, partners' lengths need not look related
_FEWEST_STEPS = 4  # in a typical example; a label or a single word says nothing of its partner's length
_FEWEST_TO_COMPARE, _FEWEST_ALIGNED, _FEWEST_ALONE = 20, 50, 200  # examples
_CHANCE = 3.5  # standard deviations
_COMMONEST = 100  # tokens
_SHUFFLES = 12

_PROFILED = 200  # texts
_FEWEST_LETTERS = 300
_CLEARLY_CLOSER = 0.15  # of the shares of letter triples
_FAR, _NEAR = 3, 1  # standard deviations of a column
_MOST_COLUMNS = 200


@dataclass(frozen=True)
class _Corpus:
    """A `_Corpus` is a sample of the examples that one set of files gives to a split."""

    split: str
    size: int  # before sampling
    examples: Split

    def file(self, name: str) -> Location:
        places = self.examples[name].places
        is_one_file = len(places.files) == len(places.sources)
        return Location(places[0].file) if is_one_file or len(places.sources) > 1 else places.whole

    def length_correlation(self, name: str) -> float:
        """Return that of an input with the output, or NaN if the lengths are too small or too even to tell."""
        lengths = [self.examples[each].lengths for each in (name, OUTPUT)]
        logs = np.log1p(lengths)
        # By the quartiles, as a few outliers among even lengths give a correlation of chance.
        spreads = np.ptp(np.quantile(logs, [0.25, 0.75], axis=1), axis=0)
        if min(map(np.median, lengths)) < _FEWEST_STEPS or spreads.min() < _CLEAR_SPREAD:
            return math.nan
        return float(np.corrcoef(logs)[0, 1])


def check_pairing(config: Config, splits: Mapping[str, Split], findings: Findings) -> set[str]:
    """Report the corpora whose fields do not belong together, and return the splits in which two are swapped."""
    written = {name: split for name, split in splits.items() if name in config.data.splits}  # the rest is from `train`
    corpora = [corpus for name, split in written.items() for corpus in _corpora(name, split)]
    swapped = {corpus.split for corpus in corpora if _report_swap(config, corpus, corpora, findings)}
    for name, split in written.items():
        slips = [_find_slip(first, second) for first, second in combinations(split.fields.values(), 2)]
        if not any(slip and slip.has_offset for slip in slips):  # which would say more of the same cause
            own = [corpus for corpus in corpora if corpus.split == name]
            if sum(_report_unrelated(config, corpus, corpora, findings) for corpus in own):
                continue
        for slip in filter(None, slips):
            help = "look in both files for a lost, split or extra line; a model learns little from wrong pairs"
            findings.add(slip.severity, Code.SLIPPED_LINES, f"by their lengths, {slip.fault}", slip.at, help)
    return swapped


def _corpora(name: str, split: Split) -> Iterator[_Corpus]:
    sizes = split.places.corpus_sizes() if split.places.files else [len(split)]
    for start, stop in pairwise(np.cumsum([0, *sizes]).tolist()):
        if size := stop - start:
            chosen = np.sort(np.random.default_rng(0).choice(size, min(size, _SAMPLE), replace=False))
            yield _Corpus(name, size, split.take(start + chosen))


def _report_unrelated(config: Config, corpus: _Corpus, corpora: Sequence[_Corpus], findings: Findings) -> bool:
    """Report an input that shows no relation to the output where one is to be expected."""
    count, targets = len(corpus.examples), corpus.examples[OUTPUT]
    if count < _FEWEST_TO_COMPARE:
        return False
    correlations = {name: corpus.length_correlation(name) for name in config.inputs}
    chance = _CHANCE / math.sqrt(count - 3)
    for name, own in correlations.items():
        if not abs(own) < min(chance, _UNRELATED):
            continue
        are_texts = corpus.examples[name].texts is not None and targets.texts is not None
        if are_texts and _tokens_are_related(corpus.examples[name], targets):
            continue
        others = [other for other in corpora if len(other.examples) >= _FEWEST_TO_COMPARE]
        usual, sound = max(((np.nan_to_num(other.length_correlation(name)), other) for other in others), key=_first)
        severity: Severity = "warning"
        if usual > _RELATED and math.atanh(min(usual, 0.99)) - math.atanh(own) > chance:
            evidence = f"their lengths have a correlation of {own:.2f} here, but {usual:.2f} in `{sound.file(name)}`"
        elif isinstance(config.output, AlignsToFrames) and count >= _FEWEST_ALIGNED and _has_several_words(targets):
            evidence = f"longer inputs have no longer texts (a correlation of {own:.2f} in {count:,} examples)"
        elif count >= _FEWEST_ALONE and (are_texts or _has_several_words(targets)):
            evidence = (
                f"{'neither their tokens nor their lengths are' if are_texts else 'their lengths are not'} related"
            )
            # A caption need not grow with its recording, and a model can do without one of several inputs.
            is_needed = not any(other > _UNRELATED for other in correlations.values())
            severity = "warning" if are_texts and is_needed else "note"
        else:
            continue
        message = f"`{name}` and the targets here seem not to belong together: {evidence}"
        help = "pair each input with its own target; one side was probably sorted or shuffled without the other"
        findings.add(severity, Code.UNRELATED_FIELDS, message, corpus.file(OUTPUT), help)
        return True
    return False


def _first(pair: tuple[float, _Corpus]) -> float:
    return pair[0]


def _has_several_words(field: Stored) -> bool:
    """Tell sentences from single words, whose spelling says little of how long they take."""
    if field.texts is None:
        return False
    texts = field.take(np.arange(min(len(field), _PROFILED))).text_list()
    return bool(np.median([len(text.split()) for text in texts]) > 1 or np.median(field.lengths) > 3 * _FEWEST_STEPS)


def _tokens_are_related(first: Stored, second: Stored) -> bool:
    """Tell whether partners share more words than strangers do, or common tokens of one tell those of the other."""
    words = [[set(text.casefold().split()) for text in field.text_list()] for field in (first, second)]
    left, right = _token_flags(first), _token_flags(second)

    def statistics(partners: Array) -> tuple[float, float]:
        shared = sum(len(own & words[1][partner]) for own, partner in zip(words[0], partners.tolist(), strict=True))
        return shared, float(np.square(left.T @ right[partners]).sum())

    random = np.random.default_rng(0)
    by_chance = np.array([statistics(random.permutation(len(first))) for _ in range(_SHUFFLES)])
    excess = statistics(np.arange(len(first))) - by_chance.mean(0)
    return bool((excess > _CHANCE * by_chance.std(0, ddof=1) + [1, 0]).any())


def _token_flags(field: Stored) -> Array:
    """Return which of the commonest tokens each example holds, as standardized (examples, tokens)."""
    examples = [np.unique(field[index]) for index in range(len(field))]
    tokens, counts = np.unique(np.concatenate(examples), return_counts=True)
    commonest = tokens[np.argsort(-counts, kind="stable")[:_COMMONEST]]
    flags = np.array([np.isin(commonest, example) for example in examples], np.float32)
    return np.asarray((flags - flags.mean(0)) / np.maximum(flags.std(0), 1e-6))


def _report_swap(config: Config, corpus: _Corpus, corpora: Sequence[_Corpus], findings: Findings) -> bool:
    """Report two texts or two columns that each look as the other does in the largest training corpus."""
    training = sorted((other for other in corpora if other.split == "train"), key=lambda other: -other.size)
    if corpus is training[0]:
        return False
    # A model may learn both directions. Its dev data then need only match one of them.
    references = training[:1] if corpus.split == "train" else training
    swaps = [_swapped_texts(corpus, other) or _swapped_columns(config, corpus, other) for other in references]
    if not all(swaps) or not swaps[0]:
        return False
    field, first, second = swaps[0]
    if corpus.split == "train" and _is_meant_both_ways(corpus, corpora, first, second):
        return False
    message = (
        f"{quoted(first)} and {quoted(second)} seem to be swapped here: each looks as the other does in "
        f"`{references[0].file(field)}`"
    )
    # The dev data picks the model. Columns may truly have moved, as a text's language does not.
    severity: Severity = "error" if corpus.split == "dev" and first in config.fields else "warning"
    findings.add(severity, Code.SWAPPED_FIELDS, message, corpus.file(field), "exchange the two files or columns")
    return True


def _swapped_texts(corpus: _Corpus, reference: _Corpus) -> tuple[str, str, str] | None:
    """Return the field to point at, and the names of two whose letters are those of each other."""
    names = [name for name, field in corpus.examples.fields.items() if field.texts is not None]
    if len(names) < 2:
        return None
    own, usual = ({name: _letter_triples(each.examples[name]) for name in names} for each in (corpus, reference))
    for first, second in combinations(names, 2):
        gains = (
            _likeness(own[name], usual[other]) - _likeness(own[name], usual[name])
            for name, other in ((first, second), (second, first))
        )
        if min(gains) > _CLEARLY_CLOSER:
            return first, first, second
    return None


def _letter_triples(field: Stored) -> Counter[str]:
    chosen = evenly_spaced(len(field), _PROFILED)
    text = " ".join(text[:200] for text in field.take(chosen).text_list())
    return Counter(text[start : start + 3] for start in range(len(text) - 2) if len(text) >= _FEWEST_LETTERS)


def _likeness(first: Counter[str], second: Counter[str]) -> float:
    """Return the share of the triples that two texts have in common, from 0 to 1."""
    sizes = first.total(), second.total()
    return sum(min(first[triple] / sizes[0], second[triple] / sizes[1]) for triple in first.keys() & second.keys())


def _is_meant_both_ways(corpus: _Corpus, corpora: Sequence[_Corpus], first: str, second: str) -> bool:
    """Tell whether the same files are also listed the other way round, or a tag tells the model the direction."""
    if first not in corpus.examples.fields or second not in corpus.examples.fields:
        return False
    own = corpus.file(first), corpus.file(second)
    if own[0] != own[1] and any((other.file(second), other.file(first)) == own for other in corpora):
        return True
    texts = corpus.examples[first].texts
    tags = {text.partition(" ")[0] for text in texts or ()}
    return len(tags) == 1 and not tags.pop().isalpha()


def _swapped_columns(config: Config, corpus: _Corpus, reference: _Corpus) -> tuple[str, str, str] | None:
    """Return the field to point at, and the names of two columns that each have the other's level and spread."""
    if corpus.split != "train" and config.data.window:
        return None  # a later stretch of a series may have drifted anywhere
    owners: list[tuple[str, str]] = []
    moments: list[Array] = []  # of each column: the mean and the deviation, here and in the reference
    for name, field in config.fields.items():
        if columns := channel_names(field)[:_MOST_COLUMNS]:
            samples = [np.concatenate(sample_of(each.examples[name], _PROFILED)) for each in (corpus, reference)]
            if min(map(len, samples)) < _FEWEST_TO_COMPARE or not all(np.isfinite(rows).all() for rows in samples):
                return None
            owners += [(name, column) for column in columns]
            moments.append(np.array([[rows.mean(0), rows.std(0)] for rows in samples])[..., : len(columns)])
    if not owners:
        return None
    (mean, deviation), (usual_mean, usual_deviation) = np.concatenate(moments, -1)
    # (column here, column in the reference)
    gaps = np.abs(mean[:, None] - usual_mean) + np.abs(deviation[:, None] - usual_deviation)
    distances = gaps / np.maximum(np.minimum(deviation[:, None], usual_deviation), 1e-30)
    has_moved = distances.diagonal() > _FAR
    takes_place = (distances < _NEAR) & has_moved[:, None] & (deviation[:, None] > 0)
    for first, second in np.argwhere(takes_place & takes_place.T).tolist():
        labels = [owners[first][1], owners[second][1]]
        if labels[0] == labels[1]:
            labels = [f"{owners[index][0]}.{owners[index][1]}" for index in (first, second)]
        return owners[first][0], labels[0], labels[1]
    return None


@dataclass(frozen=True)
class _Slip:
    """A `_Slip` is the place from which two parallel files are out of line."""

    at: Location
    fault: str
    severity: Severity
    has_offset: bool  # whether they match again, some lines apart


def _find_slip(first: Stored, second: Stored) -> _Slip | None:
    if first.places.files == second.places.files or len(first) <= _BLOCK:
        return None
    a, b = (np.log1p(field.lengths, dtype=np.float32) for field in (first, second))
    whole = len(a) // _BLOCK * _BLOCK
    in_line = _correlations(a[:whole].reshape(-1, _BLOCK), b[:whole].reshape(-1, _BLOCK))
    offsets = np.r_[-_FARTHEST:0, 1 : _FARTHEST + 1]
    for block in np.flatnonzero(in_line < _UNRELATED)[:_MOST_BLOCKS_TRIED].tolist():
        rows = block * _BLOCK + np.arange(_BLOCK)
        shifted = np.nan_to_num(_correlations(a[None, rows], b.take(rows + offsets[:, None], mode="clip")))
        if shifted.max() > _RELATED:
            offset = int(offsets[shifted.argmax()])
            start = max(0, _first_slipped(a, b, rows, offset) + min(offset, 0))  # the lines before it have no partner
            lines = f"{counted(abs(offset), 'line')} {'later' if offset > 0 else 'earlier'}"
            fault = f"from about here on, each example matches the one {lines} in `{second.places[start].file}`"
            moved = _correlations(a[:whole].reshape(-1, _BLOCK), np.roll(b, -offset)[:whole].reshape(-1, _BLOCK))
            is_slipped = (moved > _RELATED) & (in_line < _UNRELATED)
            is_lasting = is_slipped.sum() > 1 and is_slipped.mean() >= _WORRYING_SHARE
            return _Slip(first.places[start], fault, "warning" if is_lasting else "note", has_offset=True)
    if (block := _lasting_loss(in_line)) is None:
        return None
    start = block * _BLOCK
    fault = f"from about here on, the examples no longer match those of `{second.places[start].file}`"
    rest = np.arange(start, min(start + _SAMPLE, len(first)))
    # A file may go on with a corpus of another kind, whose lengths are unrelated although its tokens are not.
    are_texts = first.texts is not None and second.texts is not None
    is_lasting = np.mean(in_line < _UNRELATED) >= _WORRYING_SHARE
    is_sure = are_texts and is_lasting and not _tokens_are_related(first.take(rest), second.take(rest))
    return _Slip(first.places[start], fault, "warning" if is_sure else "note", has_offset=False)


def _correlations(a: Array, b: Array) -> Array:
    """Return the correlation of each pair of rows, or NaN where the lengths hardly vary."""
    a, b = a - a.mean(1, keepdims=True), b - b.mean(1, keepdims=True)
    spreads = [np.where(each > _LEAST_SPREAD, each, np.nan) for each in (a.std(1), b.std(1))]
    return np.asarray((a * b).mean(1) / (spreads[0] * spreads[1]))


def _first_slipped(a: Array, b: Array, block: Array, offset: int) -> int:
    """Return the row, in or shortly before `block`, from which on `offset` explains the lengths best."""
    rows = np.arange(max(block[0] - 2 * _BLOCK, 0), block[-1] + 1)
    gaps = [b.take(rows + each, mode="clip") - a[rows] for each in (0, offset)]
    usual = np.median(gaps[1][-_BLOCK:])
    gains = np.abs(gaps[0] - usual) - np.abs(gaps[1] - usual)
    return int(rows[np.cumsum(gains[::-1])[::-1].argmax()])


def _lasting_loss(in_line: Array) -> int | None:
    """Return the first of five unrelated blocks in a row, in a file whose lengths were related before."""
    unrelated = np.convolve(in_line < _UNRELATED, np.ones(5))[: len(in_line)] == 5
    block = int(unrelated.argmax()) - 4
    return block if block >= 3 and np.median(np.nan_to_num(in_line[:block])) > _RELATED else None
