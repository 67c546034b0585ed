"""A base model with its decoder reaches CTranslate2 through that library's own converter, from `transformers`."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqwright.data import OUTPUT, Sequences
from seqwright.export import transformers
from seqwright.export.dummy_inputs import dummy_batches
from seqwright.findings import Code, refusal
from seqwright.model import Architecture, ModelSpec, Network
from seqwright.pretrained.hub import CONFIG_FILE, quietly
from seqwright.pretrained.seq2seq import EncoderDecoder
from seqwright.pretrained.whisper import Whisper
from seqwright.tokenizers import TextState, Tokenizer

_TOLERANCE = 0.02  # of a log-probability
_TOKENS_COMPARED = 5
_COPIED = ("tokenizer.json", "preprocessor_config.json", "source.spm", "target.spm")  # where faster-whisper looks too


def require_supported(architecture: Architecture) -> None:
    for name, base in architecture.bases.items():
        if base.gives != "memory":
            message = "CTranslate2 cannot run a base model without its own decoder"
            raise refusal(Code.NOT_EXPORTABLE, message, ("inputs", name, "base_model"), "export to `onnx`")


def write(spec: ModelSpec, network: Network, folder: Path, quantization: str) -> None:
    """Fill `folder`, after verifying the conversion in float32, as rounding would hide a small mistake."""
    from ctranslate2.converters import TransformersConverter

    with tempfile.TemporaryDirectory(dir=folder) as scratch, quietly():
        published, converted = Path(scratch, "published"), Path(scratch, "converted")
        published.mkdir()
        transformers.save(spec, network, published)
        config = published / CONFIG_FILE  # the converter still reads a key that BART's config has dropped
        config.write_text(json.dumps({"normalize_before": False} | json.loads(config.read_bytes())), encoding="utf-8")
        converter = TransformersConverter(
            str(published), copy_files=[name for name in _COPIED if (published / name).exists()]
        )
        converter.convert(str(converted), quantization="float32")
        _verify(spec, network, converted)
        if quantization != "float32":
            converter.convert(str(converted), quantization=quantization, force=True)
        for file in converted.iterdir():
            shutil.move(file, folder)


def _verify(spec: ModelSpec, network: Network, folder: Path) -> None:
    """Compare the log-probabilities of some tokens, for one made-up example."""
    [(name, batch)] = dummy_batches(spec, network)[0].items()
    backbone, target = network.module_of(name), _tokenizer(spec, OUTPUT)
    assert isinstance(backbone, EncoderDecoder)
    example = Sequences(batch.values[:1, : batch.lengths[0]], batch.lengths[:1])
    ids = target.encode(["a b c d e f"])[0][:_TOKENS_COMPARED]
    if isinstance(backbone, Whisper):
        expected, found = _of_whisper(backbone, example, target, ids, folder)
    else:
        expected, found = _of_text(backbone, example, _tokenizer(spec, name), target, ids, folder)
    if (difference := float((found - expected).abs().max())) > _TOLERANCE:
        message = f"in CTranslate2, the log-probabilities differ from the model's by up to {difference:.2g}"
        raise refusal(Code.EXPORT_DIFFERS, message, help="export to `onnx` or to `transformers`")


def _tokenizer(spec: ModelSpec, field: str) -> Tokenizer:
    state = spec.states[field]
    assert isinstance(state, TextState)
    return state.vocabulary


def _logits(backbone: EncoderDecoder, source: Sequences, prompt: list[int], ids: list[int]) -> Tensor:
    results = backbone.decoded(torch.tensor([[*prompt, *ids[:-1]]]), source)[0, len(prompt) - 1 :]
    weight, bias = backbone.projection
    return results @ weight.T + (0 if bias is None else bias)


def _of_text(
    backbone: Any, example: Sequences, source: Tokenizer, target: Tokenizer, ids: list[int], folder: Path
) -> tuple[Tensor, Tensor]:
    import ctranslate2

    given = [
        each if source.tokens[each] in source.ids and " " not in source.tokens[each] else source.end_id
        for each in example.values[0].tolist()
    ]
    given = [source.end_id if each == backbone.model.config.pad_token_id else each for each in given]
    ids = [*target.forced_prefix, *ids]
    logits = _logits(
        backbone, backbone(Sequences(torch.tensor([given]), example.lengths)), [target.decoder_start_id], ids
    )
    if backbone.model.config.model_type == "marian":  # the converter drops its padding, which it never writes
        logits[:, backbone.model.config.pad_token_id] = -torch.inf
    named = ([[tokenizer.tokens[each] for each in own]] for tokenizer, own in ((source, given), (target, ids)))
    [scored] = ctranslate2.Translator(str(folder)).score_batch(*named)
    return logits.log_softmax(1)[range(len(ids)), ids], torch.tensor(scored.log_probs[: len(ids)])


def _of_whisper(
    backbone: Whisper, example: Sequences, target: Tokenizer, ids: list[int], folder: Path
) -> tuple[Tensor, Tensor]:
    import ctranslate2

    source, features = backbone(example), backbone.features(example)
    prompt = backbone.prompt(None, source)[0].tolist()
    logits = _logits(backbone, source, [*prompt, target.decoder_start_id], ids)[:, : target.end_id]
    given = ctranslate2.StorageView.from_array(np.ascontiguousarray(features.numpy()))
    [aligned] = ctranslate2.models.Whisper(str(folder)).align(given, prompt, [ids], features.shape[2])
    return logits.log_softmax(1)[range(len(ids)), ids], torch.tensor(aligned.text_token_probs).log()
