"""A causal base model scores texts. It travels as plain arrays, from which it is built again without its files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from seqwright.data import Array
from seqwright.findings import Code, listed, quoted, refusal
from seqwright.pretrained.backbone import LOADING_OPTIONS, plain_config
from seqwright.pretrained.hub import CONFIG_FILE, loading, locate, quietly, weight_files
from seqwright.tokenizers.pretrained import PretrainedTokenizer

MODEL_TYPES = ("gpt2", "gpt_neox", "llama", "qwen2")

_WEIGHTS = "weights/"
_SCORES_AT_ONCE = 2**24  # tokens times the vocabulary


def read_causal_model(name: str | Path) -> dict[str, Array]:
    """Return the arrays of a base model: `config` and `tokenizer` as JSON, and `weights/NAME` as they are published."""
    folder = locate(name)
    with loading(name):
        from transformers import AutoConfig, AutoTokenizer

        given = json.loads((folder / CONFIG_FILE).read_bytes())
        if given.get("model_type") not in MODEL_TYPES or given.get("quantization_config"):
            kind = (
                "quantized weights"
                if given.get("quantization_config")
                else f"the type {quoted(given.get('model_type'))}"
            )
            help = f"name a causal language model with plain weights, of one of the types {listed(MODEL_TYPES)}"
            raise refusal(Code.NOT_SUPPORTED, f"a base model with {kind} cannot rescore", help=help)
        config = AutoConfig.for_model(**plain_config(given))
        published = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        start, end = published.bos_token_id, published.eos_token_id
        tokenizer = PretrainedTokenizer.from_transformers(published, config.vocab_size)
        tokenizer = tokenizer.model_copy(update={"before": [end if start is None else start], "after": [end]})
        texts = {
            "config": json.dumps(plain_config(json.loads(config.to_json_string(use_diff=False)))),
            "tokenizer": tokenizer.model_dump_json(),
        }
        arrays = {key: np.frombuffer(text.encode(), np.uint8) for key, text in texts.items()}
        for file in weight_files(folder):
            tensors = safetensors.torch.load_file(file)
            arrays |= {_WEIGHTS + key: tensor.to(torch.float32, copy=True).numpy() for key, tensor in tensors.items()}
        CausalModel(arrays)
    return arrays


class CausalModel:
    """A `CausalModel` is built from the arrays of `read_causal_model`, and raises `ValueError` if they do not agree."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        with quietly(), torch.random.fork_rng(devices=[]):
            from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig

            given = plain_config(json.loads(arrays["config"].tobytes()))
            weights = {
                key.removeprefix(_WEIGHTS): torch.from_numpy(array)
                for key, array in arrays.items()
                if key.startswith(_WEIGHTS)
            }
            if given["model_type"] not in MODEL_TYPES:
                raise ValueError("it is of no type that rescores")
            config = AutoConfig.for_model(**given)
            kind = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
            _require_weights(kind, config, weights)
            self._model, report = kind.from_pretrained(
                None, config=config, state_dict=weights, output_loading_info=True, **LOADING_OPTIONS
            )
        if report["missing_keys"]:
            raise ValueError(f"it lacks the weight {quoted(min(report['missing_keys']))}")
        self._tokenizer = PretrainedTokenizer.model_validate_json(arrays["tokenizer"].tobytes())
        if not (self._tokenizer.is_whole() and self._tokenizer.before and self._tokenizer.size == config.vocab_size):
            raise ValueError("its tokenizer does not fit its network")
        self._positions = int(config.max_position_embeddings)

    @torch.no_grad()
    def log_probabilities(self, texts: Sequence[str]) -> list[float]:
        """Return that of each text, its end included. One beyond the model's positions is scored in parts.

        A text without a small letter is put in lower case, as the model has seen few such.
        """
        tokenizer, totals = self._tokenizer, [0.0] * len(texts)
        encoded = tokenizer.encode([text.lower() if text.isupper() else text for text in texts])
        parts = [
            (index, torch.tensor([*tokenizer.before, *ids, *tokenizer.after][start : start + self._positions + 1]))
            for index, ids in enumerate(encoded)
            for start in range(0, len(ids) + 1, self._positions)
        ]
        size = max(1, _SCORES_AT_ONCE // tokenizer.size // max((len(ids) for _, ids in parts), default=1))
        for first in range(0, len(parts), size):
            owners, rows = zip(*parts[first : first + size], strict=True)
            ids = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True)  # no token sees the padding after it
            scores = self._model(ids[:, :-1], use_cache=False).logits.log_softmax(2).gather(2, ids[:, 1:, None])
            for owner, row, own in zip(owners, rows, scores, strict=True):
                totals[owner] += own[: len(row) - 1].sum().item()
        return totals


def _require_weights(kind: Any, config: Any, weights: Mapping[str, torch.Tensor]) -> None:
    """Refuse a config that asks for more than the weights hold, before anything is allocated for it."""
    if config.num_hidden_layers <= len(weights):
        with torch.device("meta"):
            if kind(config).num_parameters() <= sum(each.numel() for each in weights.values()):
                return
    raise ValueError("it lacks some of the weights that its config describes")
