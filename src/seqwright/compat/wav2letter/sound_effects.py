"""This module converts the JSON file of `sfx_config` to an audio input's `effects`."""

from collections.abc import Mapping
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from seqwright.compat.wav2letter.config_builder import ConfigBuilder
from seqwright.compat.wav2letter.paths import paths
from seqwright.findings import Code, Key, Location, Severity, quoted, suggestion
from seqwright.settings import Document
from seqwright.settings.yaml import read_yaml

_STRETCH = "TimeStretch"
# For each of upstream's effects: ours, the section that holds its keys, and the one or two of them behind each of ours.
_EFFECTS: Mapping[str, tuple[str, Key, Mapping[str, tuple[str, ...]]]] = {
    "AdditiveNoise": (
        "noise",
        ("additiveNoiseConfig",),
        {
            "source": ("listFilePath",),
            "snr": ("minSnr", "maxSnr"),
            "clips": ("nClipsMin", "nClipsMax"),
            "share": ("ratio",),
            "probability": ("proba",),
        },
    ),
    "ReverbEcho": (
        "reverb",
        ("reverbEchoConfig",),
        {
            "rt60": ("rt60Min", "rt60Max"),
            "strength": ("initialMin", "initialMax"),
            "delay": ("firstDelayMin", "firstDelayMax"),
            "trains": ("repeat",),
            "jitter": ("jitter",),
            "probability": ("proba",),
        },
    ),
    "Amplify": ("gain", ("amplifyConfig",), {"factor": ("ratioMin", "ratioMax")}),
    "Normalize": ("normalize_peak", (), {"only_down": ("normalizeOnlyIfTooHigh",)}),
    "ClampAmplitude": ("clip", (), {}),
}
_IDLE_KEYS = ("type", "sampleRate")  # the rate is the input's


def convert_sound_effects(builder: ConfigBuilder, input: str) -> None:
    """Convert `sfx_config` and `sfx_start_update`, for the input at the dotted key `input`."""
    flags = builder.flags
    if not flags["sfx_config"].strip():
        return
    if not flags.is_limited("sfx_start_update"):
        message = "`sfx_start_update` is never by default, so `sfx_config` has no effect"
        flags.report("warning", Code.NO_EFFECT, message, ["sfx_config"], "add `--sfx_start_update=0`")
        return
    builder.put(f"{input}.effects_start_step", max(flags["sfx_start_update"], 0), "sfx_start_update")
    builder.put(f"{input}.effects", [], "sfx_config")
    for path in paths(flags, "sfx_config", must_exist=True):
        with flags.findings.scope():
            _Chain(builder, read_yaml(path, flags.findings)).convert(f"{input}.effects")  # JSON is YAML


class _Chain:
    def __init__(self, builder: ConfigBuilder, document: Document) -> None:
        self._builder, self._document = builder, document

    def convert(self, target: str) -> None:
        """Upstream takes the file's first value, whatever its name."""
        values = self._document.values
        name = next(iter(values), "") if isinstance(values, dict) else ""
        if not name or not isinstance(values[name], list):
            help = 'write `{"soundEffectChain": [{"type": "ReverbEcho", …}]}`'
            self._report("error", Code.INVALID_VALUE, "this file holds no list of sound effects", (), help)
            return
        known = [(name, index) for index in range(len(values[name])) if self._is_known((name, index))]
        for index, key in enumerate(known):
            self._convert_effect(key, f"{target}.{index}")

    def _is_known(self, key: Key) -> bool:
        effect = self._value(key)
        kind = str(effect.get("type")) if isinstance(effect, dict) else str(effect)
        if kind == _STRETCH:
            message = f"`{_STRETCH}` is not supported: it is SoX's own effect, and SoX is no dependency here"
            help = "remove it; `--set inputs.speech.speed_perturbation=0.1` varies the speed, and the pitch with it"
            self._report("error", Code.NOT_SUPPORTED, message, (*key, "type"), help)
        elif kind not in _EFFECTS or not isinstance(effect, dict):
            help = f"each effect is an object with a `type`; {suggestion(kind, _EFFECTS, 'types')}"
            self._report("error", Code.INVALID_VALUE, f"{quoted(kind)} is no sound effect", (*key, "type"), help)
        else:
            return True
        return False

    def _convert_effect(self, key: Key, target: str) -> None:
        kind, section, names = _EFFECTS[self._value((*key, "type"))]
        given = self._value(key).get(section[0]) if section else self._value(key)
        self._put(target, {kind: {}}, key)
        needed = [name for own in names.values() for name in own]
        if lacking := [name for name in needed if name not in given] if isinstance(given, dict) else list(section):
            message, help = f"this effect lacks `{lacking[0]}`", "add it: wav2letter has no default for it either"
            self._report("error", Code.MISSING_KEY, message, (*key, *section), help)
            return
        key = (*key, *section)
        for name in (name for name in given if name not in (*needed, *_IDLE_KEYS)):
            message, help = f"unknown key {quoted(name)}", suggestion(str(name), needed, "keys here")
            self._report("warning", Code.UNKNOWN_KEY, message, (*key, name), help)
        for name, theirs in names.items():
            value: Any = [given[each] for each in theirs] if len(theirs) > 1 else given[theirs[0]]
            if name == "source" and isinstance(value, str) and value:
                value = str(Path(value).absolute())  # from the working directory
            self._put(f"{target}.{kind}.{name}", value, (*key, theirs[0]))
        if kind == "reverb":
            message = "the echoes follow one another for `rt60` seconds; wav2letter puts them all near `firstDelay`"
            self._report("note", Code.DIFFERENT_BEHAVIOUR, message, key, None)

    def _value(self, key: Key) -> Any:
        return reduce(getitem, key, self._document.values)

    def _at(self, key: Key) -> Location:
        return self._document.origins.find(key)[0].location

    def _put(self, dotted: str, value: Any, key: Key) -> None:
        self._builder.put(dotted, value, "sfx_config")
        self._builder.place(dotted, self._at(key))

    def _report(self, severity: Severity, code: Code, message: str, key: Key, help: str | None) -> None:
        self._builder.flags.findings.add(severity, code, message, self._at(key), help)
