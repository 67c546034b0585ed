"""This module times a known text in a recording of any length, and says where the two part."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from seqwright.data import OUTPUT, Array, Split
from seqwright.data.settings import OpenPart
from seqwright.findings import Code, Finding, Location, counted, quoted, refusal
from seqwright.inference.data_loading import reporting
from seqwright.inference.evaluation import encode_split, spanning
from seqwright.inference.long_inputs import Pieces, cut_long_inputs
from seqwright.model.dataset import encode_fields, read_fields
from seqwright.model.network import Network
from seqwright.model.spec import ModelSpec
from seqwright.ops.torch_state import standard_torch_state
from seqwright.outputs import Prediction, Word
from seqwright.outputs.capabilities import AlignsToFrames
from seqwright.outputs.metrics.text import joined_sentences

# Chinese and Japanese have no spaces, so each of their characters is timed. Marks that stand alone go with a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\w\s]*\s*(?:[{_UNSPACED}]|[^\W{_UNSPACED}][^\s{_UNSPACED}]*)[^\w\s]*(?:\s+[^\w\s]+(?!\S))*")
_DOUBTFUL = 0.02  # a confidence
_FEWEST_APART = 5  # words in a row, before the text is blamed and not the model


@standard_torch_state()
def align_text(
    network: Network, spec: ModelSpec, parts: Sequence[OpenPart], text: str, source: Location
) -> tuple[Prediction, list[Finding]]:
    """Return the words of `text`, which came from `source`, with their times in `parts`; and any warnings."""
    placed = [
        (word.strip(), Location(source.file, number))
        for number, line in enumerate(text.split("\n"), 1)
        if re.search(r"\w", line)
        for word in _WORD.findall(line)
    ]
    if not placed:
        raise refusal(Code.NO_EXAMPLES, "this text has no words", source, "name the transcript of the recording")
    with reporting(whole := next(iter(parts[0].values())).location) as findings:
        fields = read_fields(spec.architecture, parts, findings)
        split = encode_fields(spec.architecture, spec.states, fields, findings)
    if len(split) != 1:
        raise refusal(Code.UNEQUAL_COUNTS, f"this holds {len(split):,} recordings", whole, "name the one of the text")
    return align_words(network, spec, split, placed, source)


@standard_torch_state()
def align_words(
    network: Network, spec: ModelSpec, split: Split, placed: Sequence[tuple[str, Location]], source: Location
) -> tuple[Prediction, list[Finding]]:
    """Do as `align_text` for the one recording in `split`, and words that each come with their place."""
    output = spec.architecture.output
    assert isinstance(output, AlignsToFrames)
    if not placed:
        return Prediction(""), []
    scores, spans, heard = _listen(network, spec, cut_long_inputs(spec, split).get(0) or Pieces(split, [0.0]))
    typed, places = zip(*placed, strict=True)
    if not len(scores):
        message, help = "this recording is silent, or too short for the network", "name the recording of the text"
        raise refusal(Code.INPUT_TOO_SHORT, message, split.places[0], help)
    if (words := output.align(np.concatenate(scores), np.concatenate(spans), typed, spec.states[OUTPUT])) is None:
        message = "the model hears too little of this text in the recording to align the two"
        raise refusal(Code.UNALIGNED_TEXT, message, source, "check that they belong together; or align shorter parts")
    warnings = [*_unspoken(words, places), *_unwritten(words, heard, places)]
    spanned = spanning(spec, Prediction(joined_sentences(typed), words=words), split, 0)
    return spanned, sorted(warnings, key=lambda finding: finding.line or 0)


def _listen(network: Network, spec: ModelSpec, pieces: Pieces) -> tuple[list[Array], list[Array], list[Word]]:
    """Return the scores of each piece's frames, their times, and the words that the model itself hears."""
    output, decoder = spec.architecture.output, spec.without_tables().decoder
    assert isinstance(output, AlignsToFrames)
    found: dict[int, tuple[tuple[Array, Array], Prediction]] = {}
    for indices, encoded in encode_split(network, spec, pieces.inputs):
        each = zip(output.timed_scores(network.head, encoded), decoder.decode(network.head, encoded), strict=True)
        found.update(zip(indices.tolist(), each, strict=True))
    scores, spans, heard = [], [], []
    for index, ((own, times), prediction) in sorted(found.items()):
        offset = pieces.offsets[index]
        scores.append(own)
        spans.append((times + offset).round(3))
        heard += [Word(each.word, each.start + offset, each.end + offset, each.confidence) for each in prediction.words]
    return scores, spans, heard


def _unspoken(words: Sequence[Word], places: Sequence[Location]) -> Iterator[Finding]:
    for is_doubtful, indices in groupby(range(len(words)), lambda index: words[index].confidence < _DOUBTFUL):
        run = list(indices)
        if is_doubtful and len(run) >= min(_FEWEST_APART, max(len(words), 2)):
            shown = quoted(" ".join(words[index].word for index in run[:20]))
            message = f"{counted(len(run), 'word')} here are not heard at {_clock(words[run[0]].start)}: {shown}"
            help = "their times are guesses; if they were not spoken, take them out of the text"
            yield Finding("warning", Code.UNALIGNED_TEXT, message, places[run[0]], help)


def _unwritten(words: Sequence[Word], heard: Sequence[Word], places: Sequence[Location]) -> Iterator[Finding]:
    starts = [word.start for word in words]
    between = (
        (index, each)
        for each, index in zip(heard, np.searchsorted(starts, [each.end for each in heard]).tolist(), strict=True)
        if not index or words[index - 1].end <= each.start
    )
    for index, pairs in groupby(between, lambda pair: pair[0]):
        if len(run := [each for _, each in pairs]) >= _FEWEST_APART:
            where = f"before {quoted(words[index].word)}" if index < len(words) else "at its end"
            span, shown = f"{_clock(run[0].start)} to {_clock(run[-1].end)}", " ".join(each.word for each in run[:20])
            message = f"{where}, the text lacks what is said from {span}; the model hears {quoted(shown)}"
            at, help = places[min(index, len(words) - 1)], "add it to the text, unless it is to have no times"
            yield Finding("warning", Code.UNALIGNED_TEXT, message, at, help)


def _clock(seconds: float) -> str:
    return f"{int(seconds // 60)}:{seconds % 60:04.1f}"
