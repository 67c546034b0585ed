"""This module runs Whisper: its log-mel features, its encoder on windows of a fixed length, and its prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.data import Sequences
from seqwright.findings import Code, listed, quoted, refusal, suggestion
from seqwright.layers import Shape
from seqwright.layers.shape import Lengths, Window
from seqwright.pretrained.base_model_settings import BaseModelSettings
from seqwright.pretrained.seq2seq import EncoderDecoder

SAMPLES_PER_STEP, STEPS_PER_SECOND = 320, 50  # of the encoder
_DYNAMIC_RANGE = 8  # powers of ten
_SMOOTHED_FRAMES = 10  # of 10 ms
_DIGITAL_SILENCE = -1.4  # of the features, whose floor is -1.5
_LEAST_CHANGE = 0.075  # of the features, which is 3 dB


@dataclass(frozen=True)
class _WholeWindows(Window):
    """This pads to a multiple of `steps`."""

    steps: int = 1

    @property
    def keeps_lengths(self) -> bool:
        return False

    def lengths(self, steps: Lengths) -> Lengths:
        return (steps + self.steps - 1) // self.steps * self.steps


class Whisper(EncoderDecoder):
    """`Whisper` hears windows of `seconds`, which its decoder sees whole. Without that, the padding is cut off again.

    Beside the features it hands on which examples hold nothing but a steady sound or silence.
    """

    input_kind, input_name = "audio", "speech"
    model_types = ("whisper",)
    usual_rate, usual_steps = 5e-5, 200

    waves: Tensor
    filters: Tensor

    def __init__(self, base: BaseModelSettings) -> None:
        from transformers.audio_utils import mel_filter_bank

        super().__init__(base)
        features = base.facts.preprocessor
        size, rate, self.hop = features["n_fft"], features["sampling_rate"], features["hop_length"]
        self.window_samples = self.seconds(base) * rate
        angles = 2 * np.pi / size * np.outer(np.arange(size // 2 + 1), np.arange(size))
        waves = np.concatenate([np.cos(angles), np.sin(angles)]) * np.hanning(size + 1)[:-1]
        filters = mel_filter_bank(size // 2 + 1, features["feature_size"], 0, 8000, rate, "slaney", "slaney")
        self.register_buffer("waves", torch.tensor(waves[:, None], dtype=torch.float32), persistent=False)
        self.register_buffer("filters", torch.tensor(filters.T, dtype=torch.float32), persistent=False)

    @staticmethod
    def seconds(base: BaseModelSettings) -> int:
        return base.seconds or int(base.facts.config["max_source_positions"]) // STEPS_PER_SECOND

    @classmethod
    def model_class(cls, base: BaseModelSettings) -> Any:
        from transformers import WhisperForConditionalGeneration

        return WhisperForConditionalGeneration

    @classmethod
    def config_of(cls, base: BaseModelSettings) -> Any:
        config = super().config_of(base)
        config.max_source_positions = cls.seconds(base) * STEPS_PER_SECOND
        return config

    @classmethod
    def _read(cls, base: BaseModelSettings, folder: Path) -> tuple[Any, Any]:
        model, report = super()._read(base.model_copy(update={"seconds": None}), folder)
        positions = model.model.encoder.embed_positions
        positions.weight.data = positions.weight.data[: cls.seconds(base) * STEPS_PER_SECOND]
        return model, report

    @classmethod
    def checked(cls, base: BaseModelSettings) -> BaseModelSettings:
        tasks = list(base.facts.generation.get("task_to_id") or ["transcribe"])
        if not base.task:  # one that was tuned to translate says so
            translates = base.facts.generation.get("task") == "translate"
            base = base.model_copy(update={"task": "translate" if translates else None})
        if base.task not in (None, *tasks):
            message = f"this Whisper has no task {quoted(base.task)}"
            raise refusal(Code.INVALID_VALUE, message, ("task",), suggestion(base.task or "", tasks, "tasks"))
        if cls.seconds(base) > (most := cls.seconds(base.model_copy(update={"seconds": None}))):
            raise refusal(Code.INVALID_VALUE, f"this Whisper hears up to {most} seconds", ("seconds",), "lower it")
        if base.facts.head and "no_timestamps_token_id" not in base.facts.generation:
            message = "this Whisper has no `generation_config.json` that names its special tokens"
            raise refusal(
                Code.UNAVAILABLE_BASE_MODEL, message, help="copy that file from the model that it was made from"
            )
        return base

    @classmethod
    def shape(cls, base: BaseModelSettings) -> Shape:
        shape = Shape((base.facts.width,)).through(Window(SAMPLES_PER_STEP, SAMPLES_PER_STEP, 0, SAMPLES_PER_STEP - 1))
        if base.gives == "memory":
            shape = shape.through(_WholeWindows(1, steps=cls.seconds(base) * STEPS_PER_SECOND))
        return shape.seeing_all(ahead=True)

    @classmethod
    def longest_input(cls, base: BaseModelSettings) -> int | None:
        return cls.seconds(base) * STEPS_PER_SECOND * SAMPLES_PER_STEP if base.gives == "memory" else None

    @classmethod
    def search_defaults(cls, base: BaseModelSettings) -> dict[str, Any]:
        # Each window has the same steps, however much is said in it. Nobody speaks faster than this allows.
        return {"beam": 1, "length_allowance": 24, "length_ratio": 0.28}

    def preprocessor(self) -> dict[str, Any]:
        kept = {key: own for key, own in super().preprocessor().items() if key not in ("n_samples", "nb_max_frames")}
        return kept | {"chunk_length": self.seconds(self.base)}

    def forward(self, sequences: Sequences) -> Sequences:
        features = self.features(sequences)
        encoded: Tensor = self.encoder(features).last_hidden_state
        if self.base.gives == "memory":
            lengths = torch.full_like(sequences.lengths, encoded.shape[1])
            return Sequences(encoded, lengths, (self._is_steady(features, sequences.lengths),))
        batch, samples = sequences.values.shape
        values = encoded.reshape(batch, -1, encoded.shape[2])[:, : (samples - 1) // SAMPLES_PER_STEP + 1]
        return sequences.with_masked(values, self.shape(self.base).lengths(sequences.lengths))

    def features(self, sequences: Sequences) -> Tensor:
        """Return (windows, bands, frames): one window of each example, or as many as it takes without the decoder."""
        samples, size = sequences.values, self.window_samples
        count = 1 if self.base.gives == "memory" else (samples.shape[1] + size - 1) // size
        windows = F.pad(samples, (0, size))[:, : count * size].reshape(-1, size)
        with torch.no_grad(), torch.autocast(samples.device.type, enabled=False):
            bands = self._log_mel(windows)
        return torch.maximum(bands, bands.amax((1, 2), keepdim=True) - _DYNAMIC_RANGE).add(4).div(4)

    def _log_mel(self, samples: Tensor) -> Tensor:
        """Return (batch, bands, frames). The transform is a convolution, which every runtime has."""
        half = self.waves.shape[2] // 2
        padded = F.pad(samples[:, None], (half, half), "reflect")
        if padded.is_cuda:  # cuDNN convolves in TF32, whose rounding would drown the quiet bands
            spectrum = self.waves[:, 0] @ padded[:, 0].unfold(1, self.waves.shape[2], self.hop).mT
        else:
            spectrum = F.conv1d(padded, self.waves, stride=self.hop)
        power: Tensor = spectrum[:, :, :-1].square().unflatten(1, (2, -1)).sum(1)
        return (self.filters @ power).clamp(min=1e-10).log10()

    def _is_steady(self, bands: Tensor, samples: Tensor) -> Tensor:
        """Tell silence, and the recordings in which no quarter of the bands ever rises far above its usual level."""
        quarters = F.avg_pool2d(bands[:, None], (bands.shape[1] // 4, _SMOOTHED_FRAMES), (bands.shape[1] // 4, 2))[:, 0]
        starts = 2 * self.hop * torch.arange(quarters.shape[2], device=bands.device)
        # The first and the last frames reach over the recording's ends, where any sound starts or stops.
        inner = ((starts > 0) & (starts + (_SMOOTHED_FRAMES + 2) * self.hop <= samples[:, None]))[:, None]
        usual = (quarters * inner).sum(2, keepdim=True) / inner.sum(2, keepdim=True).clamp(min=1)
        is_even = torch.amax((quarters - usual) * inner, (1, 2)) < _LEAST_CHANGE
        # One syllable that was cut closely is steady too.
        return (is_even & (samples >= STEPS_PER_SECOND * SAMPLES_PER_STEP)) | (bands.amax((1, 2)) < _DIGITAL_SILENCE)

    def _call(self, ids: Tensor, source: Tensor, real: Tensor, **options: Any) -> Any:
        return self.decoder(input_ids=ids, encoder_hidden_states=source, **options)

    # The prompt: the start, then in a model of many languages the language and the task, and then "no timestamps".

    @staticmethod
    def languages(base: BaseModelSettings) -> dict[str, int]:
        """Return the id of each language's code, or none for a model of English alone."""
        return {token.strip("<|>"): own for token, own in (base.facts.generation.get("lang_to_id") or {}).items()}

    @classmethod
    def language_code(cls, base: BaseModelSettings, language: str) -> str:
        """Return the code of a language that is given by its code or its English name."""
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        codes = list(cls.languages(base)) or ["en"]
        code = TO_LANGUAGE_CODE.get(language.lower(), language.lower().replace("_", "-").partition("-")[0])
        if code not in codes:
            names = [name for name, own in TO_LANGUAGE_CODE.items() if own in codes]
            help = suggestion(language, names, "languages") if len(codes) > 1 else f"it knows only {listed(codes)}"
            raise refusal(Code.INVALID_VALUE, f"this Whisper has no language {quoted(language)}", help=help)
        return str(code)

    def start_ids(self, source: Sequences) -> Tensor:
        """Return the first id of each prompt. The scores after it tell the language and any silence."""
        return torch.full_like(source.lengths, self.model.config.decoder_start_token_id)

    def scores(self, results: Tensor) -> Tensor:
        """Return the log-probabilities that follow the decoder's `results`."""
        return F.linear(results, self.projection[0]).float().log_softmax(1)

    def prompt(self, language: str | None, source: Sequences, opening: Tensor | None = None) -> Tensor:
        """Return the ids (batch, steps) before "no timestamps". Without a `language`, each gets its likeliest."""
        ids = [self.start_ids(source)]
        if languages := self.languages(self.base):
            if language:
                ids.append(torch.full_like(ids[0], languages[language]))
            else:
                with torch.no_grad():
                    scores = self.scores(self.primed(source, ids[0][:, None])[0]) if opening is None else opening
                known = source.lengths.new_tensor(list(languages.values()))
                ids.append(known[scores[:, known].argmax(1)])
            ids.append(
                torch.full_like(ids[0], self.base.facts.generation["task_to_id"][self.base.task or "transcribe"])
            )
        return torch.stack(ids, 1)

    def language_in(self, prompt: Sequence[int]) -> str:
        return next((code for code, own in self.languages(self.base).items() if own in prompt), "en")

    @property
    def no_speech_id(self) -> int:
        return int(self.base.facts.generation["no_timestamps_token_id"]) - 1

    def heard_languages(self, recordings: Sequences) -> list[str]:
        """Return the language that it hears in each of the `recordings`."""
        return list(map(self.language_in, self.prompt(None, self(recordings)).tolist()))

    def aligning(self, ids: Tensor, source: Sequences) -> tuple[Tensor, Tensor]:
        """Return the results after `ids`, and the attention (batch, heads, steps, frames) that follows the speech."""
        output = self._call(ids, source.values, source.real(), use_cache=False, output_attentions=True)
        layers = output.cross_attentions
        upper = [(layer, head) for layer in range(len(layers) // 2, len(layers)) for head in range(layers[0].shape[1])]
        heads = self.base.facts.generation.get("alignment_heads") or upper
        return output.last_hidden_state, torch.stack([layers[layer][:, head] for layer, head in heads], 1)
