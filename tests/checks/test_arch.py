"""Twelve convolutions meant for raw audio are refused on real recordings that they do not suit."""

import shutil

import soundfile

import seqwright
from seqwright.checks.fixes import Fixer


def errors(shared, features, arch):
    data = dict.fromkeys(("train", "dev"), shared / "data/an4/dev.lst")
    config = {
        "data": data,
        "inputs": {"x": {"type": "audio", "features": features, "layers": arch}},
        "output": {"type": "transcript"},
    }
    return [each for each in seqwright.check(config).findings if each.severity == "error"]


def test_without_padding_the_short_clips_are_counted(shared, here):
    arch = shutil.copyfile(shared / "cases/a1-dilation-zero.arch", here / "net.arch")
    Fixer().apply(errors(shared, "raw", arch))
    lines = (shared / "data/an4/dev.lst").read_text().splitlines()
    short = sum(soundfile.info(shared / "data/an4" / line.split()[1]).frames < 31_130 for line in lines)
    finding = errors(shared, "raw", arch)[0]
    assert f"needs 1.95 s; {short} of 100 examples too short" in finding.message and "pad the layers" in finding.help


def test_on_spectral_features_there_are_too_few_frames(shared, here):
    [finding] = errors(shared, "mfsc", shared / "cases/a5-works.arch")
    assert finding.code == "target-too-long" and "use `raw` features" in finding.help
