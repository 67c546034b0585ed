"""`sfx_config` and the flags of several processes become native settings."""

import json
from pathlib import Path

import pytest

from seqwright.compat.wav2letter.processes import Processes, read_processes
from seqwright.config import Config
from seqwright.findings import Findings, RefusedError
from seqwright.settings import validate
from tests.compat.wav2letter.setups import BASE, FIRST, brief, flags_of, load, values

pytestmark = pytest.mark.usefixtures("here")

NOISE = {"proba": 0.5, "ratio": 0.8, "minSnr": 3, "maxSnr": 9.5, "nClipsMin": 0, "nClipsMax": 2, "listFilePath": "n"}
ECHO = {"proba": 1, "initialMin": 0.1, "initialMax": 0.2, "rt60Min": 0.3, "rt60Max": 0.4, "firstDelayMin": 0.01}
ECHO |= {"firstDelayMax": 0.02, "repeat": 4, "jitter": 0.25, "sampleRate": 16000}
CHAIN = [
    {"type": "AdditiveNoise", "additiveNoiseConfig": NOISE},
    {"type": "ReverbEcho", "reverbEchoConfig": ECHO},
    {"type": "Amplify", "amplifyConfig": {"ratioMin": 0.5, "ratioMax": 3}},
    {"type": "Normalize", "normalizeOnlyIfTooHigh": False},
    {"type": "ClampAmplitude"},
]
TEXT = json.dumps({"soundEffectChain": CHAIN}, indent=4)


def convert(text):
    Path("sfx").mkdir(exist_ok=True)
    Path("sfx/chain.json").write_text(text)
    document, findings = load(BASE + "--sfx_config=sfx/chain.json\n--sfx_start_update=30")
    try:
        return document and validate(Config, document, check_paths=False).inputs["speech"], findings
    except RefusedError as refused:
        return None, refused.findings


@pytest.mark.parametrize("text", [TEXT, TEXT.replace("    ", "\t"), json.dumps({"value0": CHAIN}, separators=",:")])
def test_each_sound_effect_becomes_ours(text, here):
    input, findings = convert(text)
    noise = {"source": str(here / "n"), "snr": [3, 9.5], "clips": [0, 2], "share": 0.8, "probability": 0.5}
    reverb = {"rt60": [0.3, 0.4], "strength": [0.1, 0.2], "delay": [0.01, 0.02], "trains": 4, "jitter": 0.25}
    assert input.model_dump(mode="json")["effects"] == [
        {"noise": noise},
        {"reverb": reverb | {"probability": 1}},
        {"gain": {"factor": [0.5, 3]}},
        {"normalize_peak": {"only_down": False}},
        {"clip": {}},
    ]
    assert input.effects_start_step == 30 and [each.code for each in findings] == ["different-behaviour"]


@pytest.mark.parametrize(
    ("old", "new", "code", "near"),
    [
        ("Amplify", "Amplfy", "invalid-value", "Amplfy"),
        ("ClampAmplitude", "TimeStretch", "not-supported", "TimeStretch"),
        ('"minSnr"', '"minSNR"', "missing-key", "additiveNoiseConfig"),
        ('"amplifyConfig"', '"config"', "missing-key", None),
        ('"minSnr": 3', '"minSnr": 30', "invalid-value", "minSnr"),
        ('"jitter": 0.25', '"jitter": "some"', "invalid-value", "jitter"),
        ('"listFilePath": "n"', '"listFilePath": ""', "invalid-value", "listFilePath"),
        (TEXT, "[1]", "invalid-value", None),
        (TEXT, TEXT[:200], "invalid-yaml", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_in_the_effects_points_into_their_file(old, new, code, near):
    input, findings = convert(text := TEXT.replace(old, new))
    [error] = [each for each in findings if each.severity == "error"]
    assert (input, error.code, error.file) == (None, code, "sfx/chain.json")
    assert not near or near in text.splitlines()[error.line - 1]


def test_effects_that_never_start_are_a_warning():
    document, findings = load(BASE + "--sfx_config=chain.json")
    assert document.values == values(BASE) and brief(findings) == [("warning", "no-effect", FIRST)]


def processes(*arguments):
    findings = Findings()
    return read_processes(flags_of(BASE + "--rundir=out\n--runname=run", arguments, findings)), brief(findings)


def test_the_batch_is_that_of_each_process():
    flags = BASE + "--batchsize=4\n--world_size=3\n"
    assert [values(flags + more)["train"]["batch_size"] for more in ("", "--enable_distributed")] == [4, 12]
    assert processes("--enable_distributed", "--world_size=3") == (Processes(3, devices=3), [])


def test_a_rank_needs_its_world_and_a_way_to_it():
    assert processes("--enable_distributed", "--world_rank=1")[1] == [("error", "invalid-value", None)]
    assert processes("--enable_distributed", "--world_size=2", "--world_rank=1")[1] == [("error", "missing-key", None)]


def test_mpirun_says_who_is_who(here, monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "8")
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "5")
    own = {"WORLD_SIZE": "8", "RANK": "5", "LOCAL_RANK": "1", "SEQWRIGHT_RENDEZVOUS": f"{here}/out/.run.rendezvous"}
    assert processes("--enable_distributed", "--max_devices_per_node=4") == (Processes(8, environment=own), [])
    assert processes()[1] == [("error", "missing-key", None)]
