"""These metrics score a corpus of texts against their references: one list of texts, or several.

In a script that is written without spaces, such as Chinese, Japanese or Thai, each character counts as a word.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, starmap
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
from rapidfuzz.distance import LCSseq, Levenshtein

from seqwright.outputs.example_metrics import Tally

if TYPE_CHECKING:  # it is slow to import, and most commands score no text
    from sacrebleu import BLEU, CHRF

Texts = Sequence[str]
# How many units two lists of words share, and how many each has.
Overlap = Callable[[list[str], list[str]], tuple[int, int, int]]

_HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Kana and Bopomofo; Thai, Lao and Tibetan; Burmese; Khmer; the Tai scripts; Javanese; Yi.
_OTHERS = (
    "\u3040-\u312f\u31f0-\u31ff\uff66-\uff9f\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u1950-\u19df\u1a20-\u1aaf"
    "\ua980-\ua9df\ua000-\ua48f"
)
_PUNCTUATION = "\u3001-\u3004\u3008-\u303f\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65"
UNSPACED = re.compile(f"[{_HAN}{_OTHERS}{_PUNCTUATION}]")
_UNSPACED_RUN = re.compile(f"[{_HAN}{_OTHERS}]+")
_NOT_CHINESE = re.compile(f"[{_OTHERS}]")
_CJK = f"[{_HAN}\u3040-\u312f\u31f0-\u31ff\uff66-\uff9f{_PUNCTUATION}]"
_SEGMENTED = re.compile(f"{_CJK} {_CJK}")
_CLOSE_JOINT = re.compile(f"{_CJK}\u201d?\n\u201c?{_CJK}|[{_PUNCTUATION}]\u201d?\n[0-9\u201c]")
_LONGEST_MEAN_WORD = 3.5  # letters, in such a script once another tool has put spaces between its words
_LEAST_UNSPACED = 0.02  # of a corpus's characters; fewer are names and quotations in another language

# sacreBLEU's TER takes seconds for a paragraph. The limits on shifts are those of Tercom, which it follows.
_LONGEST_SENTENCE = 50  # words
_LONGEST_SHIFT, _FURTHEST_SHIFT, _MOST_SHIFTS_TRIED = 10, 50, 1000
_MOST_CONFUSIONS = 10


def joined_sentences(texts: Texts) -> str:
    """Join texts with spaces, but for Chinese and Japanese as it is written. Thai and its like do part sentences."""
    is_segmented = any(map(_SEGMENTED.search, texts))
    joined = ""
    for text in filter(None, texts):
        is_close = not joined or (not is_segmented and _CLOSE_JOINT.search(f"{joined[-2:]}\n{text[:2]}"))
        joined += text if is_close else f" {text}"
    return joined


def _lacks_spaces(references: Texts) -> bool:
    """Return whether the words of these texts are not parted by spaces."""
    lines = [(text, runs) for text in references if not text.isascii() and (runs := _UNSPACED_RUN.findall(text))]
    runs = [run for _, own in lines for run in own]
    if sum(map(len, runs)) <= _LEAST_UNSPACED * sum(map(len, references)):
        return False
    has_spaces = 2 * sum(" " in text for text, _ in lines) > len(lines)
    return not has_spaces or fmean(sum(map(str.isalpha, run)) for run in runs) > _LONGEST_MEAN_WORD


def _spacing(references: Texts) -> Callable[[str], str]:
    """Return what puts spaces around each unspaced character, if these references need that."""
    return partial(UNSPACED.sub, r" \g<0> ") if _lacks_spaces(references) else str


def _choices(references: Sequence[Texts], index: int) -> list[str]:
    """Return the references of one line. A further one that is empty there has none."""
    first, *others = (own[index] for own in references)
    return [first, *filter(None, others)]


def _in_words(hypotheses: Texts, references: Sequence[Texts]) -> Iterator[tuple[str, list[str]]]:
    """Yield each hypothesis and its references, with spaces between their words."""
    spaced = _spacing(references[0])
    for index, hypothesis in zip(range(len(references[0])), hypotheses, strict=True):
        yield spaced(hypothesis), list(map(spaced, _choices(references, index)))


def error_tally(references: Sequence[Texts], by_characters: bool = False) -> Tally:
    """Count the edits to the nearest reference of a line, and the words or characters of that."""
    spaced = str if by_characters else _spacing(references[0])

    def units(text: str) -> Sequence[str]:
        return " ".join(text.split()) if by_characters else spaced(text).split()

    def count(index: int, hypothesis: str) -> tuple[int, int]:
        said = units(hypothesis)
        return min((Levenshtein.distance(said, own), len(own)) for own in map(units, _choices(references, index)))

    return Tally(count, lambda sums: float(100 * sums[0] / max(sums[1], 1)))  # words for silence count too


def word_error_rate(hypotheses: Texts, *references: Texts) -> float | None:
    """Return the edits per 100 words of all the references."""
    return _error_rate(error_tally(references), hypotheses)


def character_error_rate(hypotheses: Texts, *references: Texts) -> float | None:
    """Return the edits per 100 characters of all the references. The spaces between words count as characters."""
    return _error_rate(error_tally(references, by_characters=True), hypotheses)


def _error_rate(tally: Tally, hypotheses: Texts) -> float | None:
    edits, units = np.reshape(list(starmap(tally.count, enumerate(hypotheses))), (-1, 2)).sum(0).tolist()
    return 100 * edits / units if units else None


def word_edits(hypotheses: Texts, references: Texts) -> Iterator[dict[str, list[str]]]:
    """Yield the words of each line that were substituted, as `said → written`, deleted and inserted."""
    for hypothesis, [reference] in _in_words(hypotheses, [references]):
        written, said = hypothesis.split(), reference.split()
        edits = [(each.tag, each.src_pos, each.dest_pos) for each in Levenshtein.editops(said, written)]
        yield {
            "substitutions": [f"{said[old]} → {written[new]}" for tag, old, new in edits if tag == "replace"],
            "deletions": [said[old] for tag, old, _ in edits if tag == "delete"],
            "insertions": [written[new] for tag, _, new in edits if tag == "insert"],
        }


def word_errors(hypotheses: Texts, references: Texts) -> dict[str, Any]:
    """Count each kind of edit, and under `confusions` the commonest words of each."""
    counts = defaultdict[str, Counter[str]](Counter)
    for edits in word_edits(hypotheses, references):
        for kind, words in edits.items():
            counts[kind].update(words)
    confusions = {kind: dict(own.most_common(_MOST_CONFUSIONS)) for kind, own in counts.items()}
    return {kind: own.total() for kind, own in counts.items()} | {"confusions": confusions}


def _bleu_scorer(references: Texts) -> tuple["BLEU", Callable[[str], str]]:
    """Return sacreBLEU's scorer, with its tokenizer `zh` for Chinese, and what is done to a text beforehand."""
    from sacrebleu import BLEU

    is_chinese = _lacks_spaces(references) and not any(map(_NOT_CHINESE.search, references))
    spaced = str if is_chinese else _spacing(references)
    # `force` only silences a remark about text that looks tokenized.
    scorer = partial(BLEU, force=True, tokenize="zh" if is_chinese else "13a")
    # Where no reference has four words, even an exact answer would get 0.
    tokenize = scorer().tokenizer
    return scorer(effective_order=all(len(tokenize(spaced(text)).split()) < 4 for text in references)), spaced


def _sacrebleu_tally(scorer: "BLEU | CHRF", spaced: Callable[[str], str], references: Sequence[Texts]) -> Tally:
    """Its own significance tests use these two methods, and it has no public ones for a line's counts."""

    def count(index: int, hypothesis: str) -> Any:
        choices = [[spaced(text)] for text in _choices(references, index)]
        return scorer._extract_corpus_statistics([spaced(hypothesis)], choices)[0]

    return Tally(count, lambda sums: float(scorer._compute_score_from_stats(sums.tolist()).score))


def sacrebleu_tallies(references: Sequence[Texts]) -> dict[str, Tally]:
    """Take chrF and BLEU apart by line."""
    from sacrebleu import CHRF

    return {
        "chrf": _sacrebleu_tally(CHRF(), _spacing(references[0]), references),
        "bleu": _sacrebleu_tally(*_bleu_scorer(references[0]), references),
    }


def _summed(tally: Tally, hypotheses: Texts) -> float:
    return tally.score(np.array(list(starmap(tally.count, enumerate(hypotheses)))).sum(0))


def bleu(hypotheses: Texts, *references: Texts) -> float:
    """Return sacreBLEU's score: with its tokenizer `zh` for Chinese, and otherwise with its usual one."""
    return _summed(_sacrebleu_tally(*_bleu_scorer(references[0]), references), hypotheses)


def chrf(hypotheses: Texts, *references: Texts, word_order: int = 0) -> float:
    """Return sacreBLEU's chrF, or with a `word_order` of 2 its chrF++."""
    from sacrebleu import CHRF

    return _summed(_sacrebleu_tally(CHRF(word_order=word_order), _spacing(references[0]), references), hypotheses)


def signatures(references: Sequence[Texts], with_word_order: bool) -> dict[str, str]:
    """Return sacreBLEU's signature of each of its metrics. One ends in `split:characters` if we have parted those."""
    from sacrebleu import CHRF, TER

    counts = {len(_choices(references, index)) for index in range(len(references[0]))}
    spaced = _spacing(references[0])
    scorers = {"chrf": (CHRF(), spaced), "bleu": _bleu_scorer(references[0]), "ter": (TER(), spaced)}
    scorers |= {"chrf++": (CHRF(word_order=2), spaced)} if with_word_order else {}
    found = {}
    for name, (scorer, own) in scorers.items():
        scorer.num_refs = max(counts) if len(counts) == 1 else -1
        found[name] = str(scorer.get_signature()) + "|split:characters" * (own is not str)
    return found


def translation_edit_rate(hypotheses: Texts, *references: Texts) -> float | None:
    """Return the edits and shifts per 100 words, in any case: sacreBLEU's for sentences, and ours for longer lines."""
    from sacrebleu import TER

    scorer, edits, words = TER(), 0.0, 0.0

    def count(hypothesis: str, reference: str) -> float:
        said, wanted = hypothesis.lower().split(), reference.lower().split()
        is_sentence = max(len(said), len(wanted)) <= _LONGEST_SENTENCE
        return scorer.sentence_score(hypothesis, [reference]).num_edits if is_sentence else _edits(said, wanted)

    for hypothesis, choices in _in_words(hypotheses, references):
        edits += min(count(hypothesis, each) for each in choices)
        words += fmean(len(each.split()) for each in choices)
    return 100 * edits / words if words else None


def _edits(hypothesis: list[str], reference: list[str]) -> int:
    """Count the edits of TER (Snover et al., 2006): make the shift that saves most while there is one, then edit."""
    ids = {word: index for index, word in enumerate(dict.fromkeys(chain(hypothesis, reference)))}
    said, wanted = [ids[word] for word in hypothesis], [ids[word] for word in reference]
    shifts, tries, distance = 0, _MOST_SHIFTS_TRIED, Levenshtein.distance(said, wanted)
    while candidates := list(islice(_shifted(said, wanted), tries)):
        tries -= len(candidates)
        best = min(candidates, key=partial(Levenshtein.distance, wanted))
        if (shorter := Levenshtein.distance(best, wanted)) >= distance:
            break
        said, distance, shifts = best, shorter, shifts + 1
    return shifts + distance


def _shifted(said: list[int], wanted: list[int]) -> Iterator[list[int]]:
    """Yield `said` with one of its misplaced phrases moved to where `wanted` has it."""
    is_placed, is_found = [False] * len(said), [False] * len(wanted)
    places = [0] * len(wanted)  # where in `said` each wanted word belongs
    for edit in Levenshtein.opcodes(said, wanted):
        for offset in range(edit.dest_end - edit.dest_start):
            places[edit.dest_start + offset] = min(edit.src_start + offset, edit.src_end)
            if edit.tag == "equal":
                is_placed[edit.src_start + offset] = is_found[edit.dest_start + offset] = True
    for start, word in enumerate(said):
        for goal in range(max(start - _FURTHEST_SHIFT, 0), min(start + _FURTHEST_SHIFT + 1, len(wanted))):
            if wanted[goal] != word or is_placed[start] or is_found[goal]:
                continue
            length, longest = 1, min(_LONGEST_SHIFT, len(said) - start, len(wanted) - goal)
            while length < longest and said[start + length] == wanted[goal + length]:
                length += 1
            rest = said[:start] + said[start + length :]
            place = places[goal] if places[goal] <= start else max(places[goal] - length, start)
            yield rest[:place] + said[start : start + length] + rest[place:]


def _shared_ngrams(first: list[str], second: list[str], order: int) -> tuple[int, int, int]:
    one, other = (Counter(zip(*(words[start:] for start in range(order)), strict=False)) for words in (first, second))
    return (one & other).total(), one.total(), other.total()


def _longest_common(first: list[str], second: list[str]) -> tuple[int, int, int]:
    return LCSseq.similarity(first, second), len(first), len(second)


def _rouge(overlap: Overlap, hypotheses: Texts, *references: Texts) -> float | None:
    """Return the mean of each line's F1 with its best reference, from 0 to 1."""

    def f1(hypothesis: str, reference: str) -> float:
        shared, own, wanted = overlap(hypothesis.split(), reference.split())
        return 2 * shared / max(own + wanted, 1)

    scores = [max(f1(own, each) for each in choices) for own, choices in _in_words(hypotheses, references)]
    return fmean(scores) if scores else None


_NO_TAGS = frozenset({"O", "X", "null", "Null", "NULL"})


def _same_tags(of_said: int, of_wanted: int, hypotheses: Texts, references: Texts, *others: Texts) -> float:
    """Return the tags that stand at their right place, as a share of those said, of those wanted, or of both."""
    right = total = 0
    for said, wanted in zip(map(str.split, hypotheses), map(str.split, references), strict=True):
        right += sum(one == other and one not in _NO_TAGS for one, other in zip(said, wanted, strict=False))
        counts = (sum(tag not in _NO_TAGS for tag in tags) for tags in (said, wanted))
        total += of_said * next(counts) + of_wanted * next(counts)
    return (of_said + of_wanted) * right / max(total, 1)


SCORERS: dict[str, Callable[..., float | None]] = {
    "bleu": bleu,
    "chrf": chrf,
    "ter": translation_edit_rate,
    "wer": word_error_rate,
    "chrf++": partial(chrf, word_order=2),
    "rouge_1": partial(_rouge, partial(_shared_ngrams, order=1)),
    "rouge_2": partial(_rouge, partial(_shared_ngrams, order=2)),
    "rouge_l": partial(_rouge, _longest_common),
    "token_precision": partial(_same_tags, 1, 0),
    "token_recall": partial(_same_tags, 0, 1),
    "token_f1": partial(_same_tags, 1, 1),
}
