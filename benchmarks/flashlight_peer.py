"""One decoding task, set up both for seqwright and for flashlight-text (`pip install flashlight-text`)."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from flashlight.lib.text import decoder as flashlight
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary

from seqwright.decoding import FrameDecoder, FrameSearch, Spellings, read_ngrams
from seqwright.findings import Findings

UNKNOWN = "<unk>"


@dataclass(frozen=True)
class Task:
    utterances: list[np.ndarray]  # each (time, classes) float32
    lexicon: list[tuple[str, list[int]]]  # a word and the classes of one of its spellings
    arpa: Path
    separator: int
    transitions: np.ndarray | None  # for ASG; CTC's blank is the last class

    @property
    def classes(self) -> int:
        return self.utterances[0].shape[1]

    @property
    def words(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(dict([*self.lexicon, (UNKNOWN, [])]))}


def our_decoder(task: Task) -> FrameDecoder:
    model, words = read_ngrams(task.arpa, Findings()), task.words
    spellings = Spellings(
        np.concatenate([spelling for _, spelling in task.lexicon], dtype=np.int32),
        np.array([len(spelling) for _, spelling in task.lexicon], np.int32),
        np.array([words[word] for word, _ in task.lexicon], np.int32),
    )
    return FrameDecoder(
        task.classes,
        task.classes - 1 if task.transitions is None else None,
        task.separator,
        transitions=task.transitions,
        spellings=spellings,
        model=model,
        model_ids=model.ids(list(words)),
    )


class Peer:
    """flashlight-text's lexicon decoder, with max smearing."""

    def __init__(self, task: Task) -> None:
        self._task, words = task, task.words
        self._unknown = words[UNKNOWN]
        self._model = KenLM(str(task.arpa), Dictionary(list(words)))
        self._trie = flashlight.Trie(task.classes, task.separator)
        start = self._model.start(False)
        for word, spelling in task.lexicon:
            self._trie.insert(spelling, words[word], self._model.score(start, words[word])[1])
        self._trie.smear(flashlight.SmearingMode.MAX)

    def decoder(self, search: FrameSearch) -> flashlight.LexiconDecoder:
        task = self._task
        is_ctc = task.transitions is None
        options = flashlight.LexiconDecoderOptions(
            beam_size=search.beam,
            beam_size_token=search.token_beam or task.classes,
            beam_threshold=search.threshold,
            lm_weight=search.lm_weight,
            word_score=search.word_score,
            unk_score=-math.inf if search.unknown_score is None else search.unknown_score,
            sil_score=search.silence_score,
            log_add=search.log_add,
            criterion_type=flashlight.CriterionType.CTC if is_ctc else flashlight.CriterionType.ASG,
        )
        blank, transitions = (task.classes - 1, []) if is_ctc else (-1, task.transitions.ravel().tolist())
        return flashlight.LexiconDecoder(
            options, self._trie, self._model, task.separator, blank, self._unknown, transitions, False
        )


def best_score(decoder: flashlight.LexiconDecoder, scores: np.ndarray) -> float:
    return decoder.decode(scores.ctypes.data, *scores.shape)[0].score


def search_only(decoder: flashlight.LexiconDecoder, scores: np.ndarray) -> None:
    """What is timed: `decode` would also trace every path in the beam, and turn it into a Python object."""
    decoder.decode_begin()
    decoder.decode_step(scores.ctypes.data, *scores.shape)
    decoder.decode_end()
