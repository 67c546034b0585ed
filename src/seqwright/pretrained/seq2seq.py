"""This module runs encoder-decoder models, and lets our searches drive their decoders a token at a time."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.decoding import DecoderState
from seqwright.pretrained.backbone import Backbone
from seqwright.pretrained.base_model_settings import BaseModelSettings, HeadKind
from seqwright.pretrained.text_encoders import TextEncoder

_USUAL_CONTEXT = 512  # of T5, whose relative positions set no limit
_LONGEST_PROMPT = 4
_CACHED = 4  # tensors for each layer: its own keys and values, and those of the source


class EncoderDecoder(Backbone):
    """An `EncoderDecoder` keeps its decoder only if the output writes with that. Else it is just an encoder.

    The state of the decoder is the source's mask, and then what each layer has cached.
    """

    heads = {"ForConditionalGeneration": "decoder", "MTModel": "decoder", "WithLMHeadModel": "decoder"}  # noqa: RUF012

    def __init__(self, base: BaseModelSettings) -> None:
        super().__init__(base)
        if base.gives != "memory":
            return
        # Only the plain attention returns its weights. The encoder's long sequences keep the fused one.
        plain = copy.deepcopy(self.decoder.config)
        plain._attn_implementation = "eager"
        for module in self.decoder.modules():
            if hasattr(module, "config"):
                module.config = plain

    @classmethod
    def model_class(cls, base: BaseModelSettings) -> Any:
        from transformers import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING

        return MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING[type(cls.config_of(base))]

    @classmethod
    def longest_target(cls, base: BaseModelSettings) -> int | None:
        """Return the most tokens of a text, if the decoder has a table of positions. The prompt needs some too."""
        config = base.facts.config
        positions = config.get("max_target_positions") or config.get("max_position_embeddings")
        return max(positions - _LONGEST_PROMPT, 1) if positions else None

    @classmethod
    def search_defaults(cls, base: BaseModelSettings) -> dict[str, Any]:
        """Return the settings of a search that suit this decoder better than the usual ones."""
        return {}

    @classmethod
    def can_publish(cls, base: BaseModelSettings, head: HeadKind) -> bool:
        return base.gives == "memory"

    @classmethod
    def trim(cls, base: BaseModelSettings, model: Any) -> nn.Linear | None:
        bias = model._buffers.pop("final_logits_bias", None)
        if base.gives != "memory":
            model.base_model.decoder = None
            model.set_output_embeddings(None)
        elif bias is not None:  # as a parameter, it stays one tensor for the model and for the head on any device
            model.final_logits_bias = nn.Parameter(bias)
        return None

    @property
    def encoder(self) -> Any:
        return self.model.base_model.encoder

    @property
    def decoder(self) -> Any:
        return self.model.base_model.decoder

    @property
    def projection(self) -> tuple[nn.Parameter, nn.Parameter | None]:
        """Return the weight (tokens, width) that gives the decoder's scores, and any bias (1, tokens)."""
        return self.model.get_output_embeddings().weight, getattr(self.model, "final_logits_bias", None)

    def decoded(self, ids: Tensor, source: Sequences) -> Tensor:
        """Return (batch, steps, width) after each of the `ids`."""
        return self._scaled(self._call(ids, source.values, source.real(), use_cache=False).last_hidden_state)

    def start(self, source: Sequences) -> DecoderState:
        """Return the state before any token. The source's keys and values are made along with a token's."""
        _, (real, *cached) = self.primed(source, torch.zeros_like(source.lengths)[:, None])
        return real, *(each[:, :, :0] if index % _CACHED < 2 else each for index, each in enumerate(cached))

    def primed(self, source: Sequences, ids: Tensor) -> tuple[Tensor, DecoderState]:
        """Read the first `ids` (batch, steps), and return the result after the last and the state."""
        from transformers import DynamicCache, EncoderDecoderCache

        cache, real = EncoderDecoderCache(DynamicCache(), DynamicCache()), source.real()
        results = self._call(ids, source.values, real, use_cache=True, cache=cache).last_hidden_state
        return self._scaled(results[:, -1]), (real, *_tensors_of(cache))

    def step(self, ids: Tensor, state: DecoderState) -> tuple[Tensor, Tensor, DecoderState]:
        """Read one token of each example. The attention is the mean over the last layer's heads."""
        real, *cached = state
        cache = _cache_of(cached)
        unread = cached[0].new_zeros(()).expand(*real.shape, self.base.facts.width)  # the cache stands for the source
        output = self._call(ids[:, None], unread, real, use_cache=True, cache=cache, output_attentions=True)
        attention = output.cross_attentions[-1][:, :, 0].mean(1)
        return self._scaled(output.last_hidden_state[:, 0]), attention, (real, *_tensors_of(cache))

    def _call(self, ids: Tensor, source: Tensor, real: Tensor, **options: Any) -> Any:
        return self.decoder(input_ids=ids, encoder_hidden_states=source, encoder_attention_mask=real, **options)

    def _scaled(self, results: Tensor) -> Tensor:
        """The first T5 models scale the results, as their projection is their embedding."""
        is_scaled = getattr(self.model.config, "scale_decoder_outputs", False)
        return results * self.base.facts.width**-0.5 if is_scaled else results


def _tensors_of(cache: Any) -> list[Tensor]:
    pairs = zip(cache.self_attention_cache.layers, cache.cross_attention_cache.layers, strict=True)
    return [tensor for pair in pairs for layer in pair for tensor in (layer.keys, layer.values)]


def _cache_of(tensors: Sequence[Tensor]) -> Any:
    """Wrap the tensors themselves. The library's constructor would copy them at each step."""
    from transformers import DynamicCache, EncoderDecoderCache

    caches = []
    for first in (0, 2):
        pairs = list(zip(tensors[first::_CACHED], tensors[first + 1 :: _CACHED], strict=True))
        caches.append(DynamicCache([(keys[:, :, :0], values[:, :, :0]) for keys, values in pairs]))
        for layer, pair in zip(caches[-1].layers, pairs, strict=True):
            layer.keys, layer.values = pair
    return EncoderDecoderCache(*caches)


class TextToText(EncoderDecoder, TextEncoder):
    """`TextToText` stands for T5, BART and Marian. A text's task counts among the marks before it."""

    model_types = ("t5", "mt5", "bart", "marian")
    usual_rate, usual_steps = 5e-5, 1500

    @classmethod
    def recognizes(cls, config: Mapping[str, Any]) -> bool:
        return super().recognizes(config) and "chronos_config" not in config

    @classmethod
    def rate_for(cls, base: BaseModelSettings) -> float:
        # T5's weights are far larger than those of the others.
        return 10 * cls.usual_rate if base.facts.config["model_type"].endswith("t5") else cls.usual_rate

    @classmethod
    def checked(cls, base: BaseModelSettings) -> BaseModelSettings:
        base.require_unset("seconds")
        return base

    @classmethod
    def longest_input(cls, base: BaseModelSettings) -> int | None:
        return base.facts.config.get("max_position_embeddings") if base.gives == "memory" else None

    @classmethod
    def context(cls, base: BaseModelSettings) -> int:
        return base.facts.config.get("max_position_embeddings") or _USUAL_CONTEXT

    @classmethod
    def search_defaults(cls, base: BaseModelSettings) -> dict[str, Any]:
        return {"longest_source": cls.longest_input(base) or 2 * _USUAL_CONTEXT}

    @classmethod
    def published_tasks(cls, base: BaseModelSettings) -> list[str]:
        tasks = (base.facts.config.get("task_specific_params") or {}).values()
        return [each["prefix"].strip() for each in tasks if isinstance(each, dict) and each.get("prefix", "").strip()]

    @classmethod
    def translates(cls, base: BaseModelSettings) -> bool:
        return base.facts.config["model_type"] == "marian" or (base.task or "").startswith("translate")

    def _at_once(self, ids: Tensor, real: Tensor) -> Tensor:
        encoded: Tensor = self.encoder(input_ids=ids, attention_mask=real).last_hidden_state
        return encoded
