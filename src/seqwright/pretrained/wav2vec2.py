"""This module runs the wav2vec2 family: convolutions over the samples, and then a Transformer."""

import json
import warnings
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from seqwright.data import Sequences
from seqwright.findings import Code, refusal
from seqwright.layers import Shape
from seqwright.layers.dropout import SpecAugment
from seqwright.layers.shape import Window
from seqwright.ops.dispatch import is_tracing
from seqwright.pretrained.backbone import Backbone
from seqwright.pretrained.base_model_settings import BaseModelSettings

BLANK = ""  # among the labels of a CTC head

# WavLM's attention gives torch a mask of booleans beside a bias of numbers, which is harmless.
warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask and attn_mask", UserWarning)

_EPSILON = 1e-7  # as in the feature extractor
_MASKS = SpecAugment(frequency_masks=2, frequency_width=32, time_masks=2, time_width=10, time_share=0.1)


class Wav2Vec2(Backbone):
    """`Wav2Vec2` also stands for HuBERT, WavLM, XLS-R and MMS. Its convolutions never learn."""

    input_kind, input_name = "audio", "speech"
    model_types = ("wav2vec2", "hubert", "wavlm", "unispeech", "unispeech-sat")
    usual_rate, usual_steps = 1e-4, 2000
    heads = {"ForCTC": "ctc"}  # noqa: RUF012

    def __init__(self, base: BaseModelSettings) -> None:
        super().__init__(base)
        self._shape = self.shape(base)
        self.masks = nn.Identity() if base.is_frozen else _MASKS.build(self._shape)

    @classmethod
    def steps_for(cls, base: BaseModelSettings) -> int:
        # Upper layers alone learn where there is no GPU, and a step takes seconds there.
        return cls.usual_steps // 5 if isinstance(base.learn, int) else cls.usual_steps

    @classmethod
    def largest_batch_for(cls, is_cpu: bool) -> int:
        # A recording of 20 seconds takes about 200 MB in each layer that learns.
        return 4 if is_cpu else cls.largest_batch

    @classmethod
    def model_class(cls, base: BaseModelSettings) -> Any:
        from transformers import MODEL_FOR_CTC_MAPPING

        return MODEL_FOR_CTC_MAPPING[type(cls.config_of(base))]

    @classmethod
    def config_of(cls, base: BaseModelSettings) -> Any:
        config = super().config_of(base)
        config.vocab_size = config.vocab_size or 1  # a model that was only pretrained has none
        return config

    @classmethod
    def require_supported(cls, config: Any) -> None:
        for key in ("add_adapter", "conv_pos_batch_norm"):
            if getattr(config, key, False):
                message = f"a model with `{key}` is not supported: its results would depend on the padding of a batch"
                raise refusal(Code.NOT_SUPPORTED, message, help="choose another model of its family")

    @classmethod
    def labels_in(cls, folder: Path, config: Any) -> list[str]:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        tokens = tokenizer.convert_ids_to_tokens(list(range(config.vocab_size)))
        tokens = [token.lower() if tokenizer.do_lower_case else token for token in tokens]
        marks = {tokenizer.pad_token_id: BLANK, tokenizer.word_delimiter_token_id: " "}
        return [marks.get(row, token) for row, token in enumerate(tokens)]

    @classmethod
    def shape(cls, base: BaseModelSettings) -> Shape:
        config = base.facts.config
        windows = map(Window, config["conv_kernel"], config["conv_stride"])
        return reduce(Shape.through, windows, Shape((base.facts.width,))).seeing_all(ahead=True)

    @property
    def encoder(self) -> Any:
        return self.model.base_model.encoder

    def set_labels(self, config: Any, labels: Sequence[str], folder: Path) -> None:
        from transformers import Wav2Vec2CTCTokenizer

        # The separator and the blank need names that no text has.
        separator = "|" if "|" not in labels else "<space>"
        tokens = [{BLANK: "<pad>", " ": separator}.get(label, label) for label in labels]
        config.vocab_size, config.pad_token_id = len(tokens), tokens.index("<pad>")
        config.bos_token_id = config.eos_token_id = None
        (folder / "vocab.json").write_text(json.dumps({name: row for row, name in enumerate(tokens)}), encoding="utf-8")
        marks = {"bos_token": None, "eos_token": None, "word_delimiter_token": separator}
        Wav2Vec2CTCTokenizer(folder / "vocab.json", **marks).save_pretrained(folder)

    def _choose_what_learns(self) -> None:
        super()._choose_what_learns()
        self.model.base_model.feature_extractor._freeze_parameters()

    def takes_adapter(self, name: str) -> bool:
        return self.model.config.model_type != "wavlm" or ".attention." not in name

    def forward(self, sequences: Sequences) -> Sequences:
        if self.base.facts.preprocessor["do_normalize"]:
            sequences = sequences.with_masked(_standardized(sequences, _EPSILON))
        with torch.no_grad():
            is_apart = sequences.values.is_cpu and not is_tracing()
            frames = self._convolved_apart(sequences) if is_apart else self._convolved_together(sequences)
        projected = self.model.base_model.feature_projection(frames)
        steps = projected[0] if isinstance(projected, tuple) else projected
        features: Sequences = self.masks(Sequences(steps, self._shape.lengths(sequences.lengths)))
        encoded = self.encoder(features.values.clone(), attention_mask=features.real())  # it writes to its argument
        return features.with_masked(encoded.last_hidden_state)

    def _convolved_apart(self, sequences: Sequences) -> Tensor:
        """Run each recording alone, as the group norm of the base sizes would count the padding."""
        rows = zip(sequences.values, sequences.lengths.tolist(), strict=True)
        extractor = self.model.base_model.feature_extractor
        return pad_sequence([extractor(samples[None, :length])[0].T for samples, length in rows], batch_first=True)

    def _convolved_together(self, sequences: Sequences) -> Tensor:
        """Do the same with no loop over the batch, for an export or a GPU."""
        first, *others = self.model.base_model.feature_extractor.conv_layers
        if isinstance(norm := first.layer_norm, nn.GroupNorm):
            frames = Sequences(
                first.conv(sequences.values[:, None]).mT, self._shape.windows[0].lengths(sequences.lengths)
            )
            values = first.activation(_standardized(frames, norm.eps) * norm.weight + norm.bias).mT
        else:
            values = first(sequences.values[:, None])
        result: Tensor = reduce(lambda values, layer: layer(values), others, values)
        return result.mT


def _standardized(sequences: Sequences, epsilon: float) -> Tensor:
    """Give each channel a mean of 0 and a variance of 1 over the real steps of its example."""
    mask = sequences.mask()
    count = mask.sum(1, keepdim=True)
    centred = (sequences.values - (sequences.values * mask).sum(1, keepdim=True) / count) * mask
    return centred * torch.rsqrt(centred.square().sum(1, keepdim=True) / count + epsilon)
