"""The proof that CTranslate2 scores and translates as the model does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqwright.data import Sequences
from seqwright.export.ctranslate2.parts import Parts
from seqwright.export.specimens import specimens
from seqwright.findings import Code, refusal

_TOLERANCE = 5e-3  # of one token's log-probability
_QUANTIZED_TOLERANCE = 0.5  # of the mean over tokens. It stops a ruined model; only a test set can judge the rest
_LONGEST_TARGET = 40

Ids = list[int]


def verify(parts: Parts, folder: Path) -> None:
    translator = _translator(folder)
    for sources in _sources(parts):
        _require_below(_score_errors(parts, translator, sources).max(), _TOLERANCE, "a token's log-probability")
        # Where two tokens tie, either is right. So the model follows CTranslate2, and has to find each choice best.
        choices = _greedy(parts, translator, sources)
        for scores, chosen in zip(_forced(parts, sources, choices), choices, strict=True):
            _require_below((scores.amax(1) - _of(scores, chosen)).max(), _TOLERANCE, "a greedy choice")


def verify_quantized(parts: Parts, folder: Path) -> None:
    translator = _translator(folder)
    errors = torch.cat([_score_errors(parts, translator, sources) for sources in _sources(parts)])
    help = "export with `quantization: float32`"
    _require_below(errors.mean(), _QUANTIZED_TOLERANCE, "the mean log-probability of quantized weights", help)


def _require_below(error: Tensor, tolerance: float, what: str, help: str = "export to `onnx` instead") -> None:
    if not error <= tolerance:  # NaN fails too
        raise refusal(Code.EXPORT_DIFFERS, f"in CTranslate2, {what} is off by {float(error):.3g}", help=help)


def _translator(folder: Path) -> Any:
    import ctranslate2

    return ctranslate2.Translator(str(folder), intra_threads=torch.get_num_threads())


def _sources(parts: Parts) -> list[list[Ids]]:
    """In batches, and without the marks that CTranslate2 is to add."""
    batches = (own for batch in specimens(parts.spec, parts.network) for own in batch.values())
    return [[row[:length].tolist() for row, length in zip(each.values, each.lengths, strict=True)] for each in batches]


def _named(texts: Sequence[Ids], names: Sequence[str]) -> list[list[str]]:
    return [[names[token] for token in text] for text in texts]


def _score_errors(parts: Parts, translator: Any, sources: Sequence[Ids]) -> Tensor:
    """For each token and end of random targets."""
    random, vocabulary = np.random.default_rng(0), parts.target.vocabulary
    targets = [random.integers(vocabulary.size, size=min(len(each), _LONGEST_TARGET)).tolist() for each in sources]
    found = translator.score_batch(_named(sources, parts.source.names), _named(targets, parts.target.names))
    ended = [[*each, vocabulary.spare] for each in targets]
    expected = torch.cat(list(map(_of, _forced(parts, sources, ended), ended)))
    return (torch.tensor([score for each in found for score in each.log_probs]) - expected).abs()


def _greedy(parts: Parts, translator: Any, sources: Sequence[Ids]) -> list[Ids]:
    options = {"min_decoding_length": 0, "max_decoding_length": _LONGEST_TARGET, "return_end_token": True}
    found = translator.translate_batch(_named(sources, parts.source.names), beam_size=1, **options)
    ids = {name: token for token, name in enumerate(parts.target.names)}
    return [[ids[name] for name in each.hypotheses[0]] for each in found]


def _forced(parts: Parts, sources: Sequence[Ids], targets: Sequence[Ids]) -> list[Tensor]:
    """The model's log-probabilities (tokens, vocabulary) before each token of each of `targets`."""
    read, boundary, decoder = parts.source.vocabulary, parts.target.vocabulary.spare, parts.network.head.stepper()
    assert decoder
    starts, ends = parts.marks
    marked = [[*([read.start] if starts else []), *each, *([read.spare] if ends else [])] for each in sources]
    state = decoder.start(parts.network(dict.fromkeys(parts.spec.architecture.inputs, _padded(marked))).sources)
    steps = []
    for tokens in _padded([[boundary, *each[:-1]] for each in targets]).values.T:
        scores, _, state = decoder.step(tokens, state)
        steps.append(scores)
    return [own[: len(target)] for own, target in zip(torch.stack(steps, 1), targets, strict=True)]


def _of(scores: Tensor, tokens: Ids) -> Tensor:
    return scores[range(len(tokens)), tokens]


def _padded(texts: Sequence[Ids]) -> Sequences:
    values = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, texts)), batch_first=True)
    return Sequences(values, torch.tensor(list(map(len, texts))))
