"""Effects change a training recording anew at each step: by noise, reverberation or its level. All keep its length."""

import math
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple, TypeVar

import numpy as np
from pydantic import AfterValidator, Field

from seqwright.data import Array
from seqwright.data.audio import AudioError, AudioReader, Recording, has_audio_suffix, is_audio_or_named_so, read_audio
from seqwright.files import on_disk, read_text
from seqwright.findings import Code, Findings, Location, refusal
from seqwright.settings import AnyPath, Choice, OneOf, Role, ShortForm, Whole, invalid

_Bound = TypeVar("_Bound")
_Fraction = Annotated[float, Field(ge=0, le=1)]
_FAINTEST_ECHO = 1e-3  # 60 dB down


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise invalid("this range ends before it begins", f"write `[{bounds[1]:g}, {bounds[0]:g}]`")
    return bounds


# A value is drawn uniformly from `[LOW, HIGH]`. One number stands for itself.
_Range = Annotated[
    tuple[_Bound, _Bound],
    AfterValidator(_ordered),
    ShortForm(float, lambda given: given if isinstance(given, list | tuple) else (given, given)),
]


class Effect(Choice):
    default_role = Role.TRAINING

    @abstractmethod
    def apply(self, samples: Array, rate: int, random: np.random.Generator) -> Array:
        """Return as many other samples, and leave these as they are."""

    def check(self, findings: Findings) -> None:
        """Report the faults of any files that it reads."""


class _Clip(NamedTuple):
    path: Path
    seconds: float
    at: Location  # that names it


class Noise(Effect):
    """This effect adds noise, from a random place in random recordings."""

    kind = "noise"

    source: AnyPath | None = None
    """A folder of recordings, one recording, or a file with the path of one on each line, relative to that file or else
    to the working directory. By default, white noise.
    """
    snr: _Range[Annotated[float, Field(ge=-100, le=200)]] = (5.0, 30.0)
    """The range of the ratio of signal to noise, in dB over the whole recording."""
    clips: _Range[Annotated[Whole, Field(le=100)]] = (1, 1)
    """The range of the number of noises that are mixed."""
    share: _Fraction = 1.0
    """The part of the recording that gets noise. It begins anywhere, and may go on at the start."""
    probability: _Fraction = 1.0
    """The share of the recordings that get the effect."""

    def apply(self, samples: Array, rate: int, random: np.random.Generator) -> Array:
        if random.random() >= self.probability or not (count := int(self.share * len(samples))):
            return samples
        noise = np.zeros(len(samples), np.float32)
        for _ in range(random.integers(*self.clips, endpoint=True)):
            noise[:count] += self._draw(count, rate, random)
        if not (level := _rms(noise)):
            return samples
        factor = _rms(samples) / level / 10 ** (random.uniform(*self.snr) / 20)
        return np.asarray(samples + factor * np.roll(noise, random.integers(len(samples))), np.float32)

    def check(self, findings: Findings) -> None:
        with findings.scope("source"):
            if self.source and not self._clips:
                message, help = f"`{Location.of(self.source)}` holds no recording", "name recordings of noise"
                raise refusal(Code.NO_EXAMPLES, message, help=help)

    def _draw(self, count: int, rate: int, random: np.random.Generator) -> Array:
        """Return `count` samples of noise. Of a long recording only those are decoded, and a short one is repeated."""
        if not self.source:
            return random.standard_normal(count, np.float32)
        clip, seconds = self._clips[random.integers(len(self._clips))], count / rate
        is_long = clip.seconds > seconds + 1
        part = Recording(clip.path, random.uniform(0, clip.seconds - seconds), seconds) if is_long else None
        try:
            noise = np.concatenate(list(read_audio(part or Recording(clip.path), rate)))
        except AudioError as error:
            raise refusal(Code.UNREADABLE_AUDIO, *_unreadable(clip.path, error, clip.at)) from None
        return np.resize(noise if is_long else np.roll(noise, random.integers(max(len(noise), 1))), count)

    @cached_property
    def _clips(self) -> list[_Clip]:
        """Return the recordings that have any sound, or raise the faults of all the others."""
        clips, findings = [], Findings()
        with AudioReader() as reader:
            for path, at in self._listed(self.source) if self.source else ():
                try:
                    clips.append(_Clip(path, reader.info(Recording(path)).seconds, at))
                except AudioError as error:
                    code = Code.UNREADABLE_AUDIO if path.exists() else Code.MISSING_FILE
                    findings.add("error", code, *_unreadable(path, error, at), cause=self.source)
        findings.raise_errors()
        return [clip for clip in clips if clip.seconds]

    @staticmethod
    def _listed(source: Path) -> list[tuple[Path, Location]]:
        if source.is_dir():
            paths = (path for path in source.rglob("*") if has_audio_suffix(path.name) and path.name[0] != ".")
            return [(path, Location.of(path)) for path in sorted(paths)]
        if is_audio_or_named_so(source):
            return [(source, Location.of(source))]
        listed = []
        for number, line in enumerate(read_text(source).split("\n"), 1):
            if name := line.strip():
                beside, here = on_disk(source.parent, name), on_disk(Path.cwd(), name)
                listed.append((here if here.exists() and not beside.exists() else beside, Location.of(source, number)))
        return listed


def _unreadable(path: Path, error: AudioError, at: Location) -> tuple[str, Location, str]:
    help = "name recordings of noise, by one path on each line; or take this one out"
    return f"the noise `{Location.of(path)}` cannot be read: {error}", at, help


def _rms(samples: Array) -> float:
    return math.sqrt(np.square(samples).mean(dtype=np.float64))


class Reverb(Effect):
    """This effect adds trains of echoes that die away, as in a room."""

    kind = "reverb"

    rt60: _Range[Annotated[float, Field(gt=0, le=30)]] = (0.3, 1.3)
    """The range of the seconds in which the echoes fall by 60 dB."""
    strength: _Range[_Fraction] = (0.0, 0.3)
    """The range of the first echo's amplitude, against that of the sound itself."""
    delay: _Range[Annotated[float, Field(ge=0.001, le=10)]] = (0.01, 0.03)
    """The range of the seconds from one echo to the next."""
    trains: Annotated[Whole, Field(le=100)] = 3
    """The number of trains of echoes."""
    jitter: Annotated[float, Field(ge=0, le=0.9)] = 0.1
    """The share by which each delay, and each fall, may differ."""
    probability: _Fraction = 1.0
    """The share of the recordings that get the effect."""

    def apply(self, samples: Array, rate: int, random: np.random.Generator) -> Array:
        if random.random() >= self.probability:
            return samples
        rt60, strength, delay = (random.uniform(*each) for each in (self.rt60, self.strength, self.delay))
        most = 1 + math.ceil(min(rt60, len(samples) / rate) / delay / (1 - self.jitter))
        gaps, falls = delay * random.uniform(1 - self.jitter, 1 + self.jitter, (2, self.trains, most))  # seconds
        times = np.maximum((gaps * rate).round(), 1).cumsum(1).astype(np.int64)
        gains = _FAINTEST_ECHO ** ((falls.cumsum(1) - falls) / rt60)
        heard = (gains > _FAINTEST_ECHO) & (times < len(samples))
        response = np.bincount(times[heard], strength * gains[heard], minlength=1)
        size = 1 << (len(samples) + len(response)).bit_length()
        echoes = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size), size)
        return np.asarray(samples + echoes[: len(samples)], np.float32)


class Gain(Effect):
    """This effect makes a recording louder or quieter."""

    kind = "gain"

    factor: _Range[Annotated[float, Field(ge=-1e6, le=1e6)]] = (0.5, 2.0)
    """The range of what multiplies the samples."""

    def apply(self, samples: Array, rate: int, random: np.random.Generator) -> Array:
        return samples * np.float32(random.uniform(*self.factor))


class NormalizePeak(Effect):
    """This effect scales a recording so that its peak is 1."""

    kind = "normalize_peak"

    only_down: bool = True
    """Leaves a recording whose peak is lower as it is."""

    def apply(self, samples: Array, rate: int, random: np.random.Generator) -> Array:
        peak = np.abs(samples).max(initial=0)
        return samples / peak if peak > (1 if self.only_down else 0) else samples


class Clip(Effect):
    """This effect limits each sample to between -1 and 1, as an overdriven recorder does."""

    kind = "clip"

    def apply(self, samples: Array, rate: int, random: np.random.Generator) -> Array:
        return samples.clip(-1, 1)


AnyEffect = Annotated[Effect, OneOf("effect", [Noise, Reverb, Gain, NormalizePeak, Clip], nested=True)]
