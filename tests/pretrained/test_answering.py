"""Base models answer in int8, and Whisper's tuned steps give what those of transformers do."""

import json
import shutil

import pytest
import torch

import seqwright
from seqwright.ops.int8 import quantize
from seqwright.outputs.text import whisper
from tests.pretrained.test_backbones import SPEECH, TEXT, backbone_of, batch, examples_for
from tests.pretrained.test_zero_shot import speech


@pytest.mark.parametrize("name", [*SPEECH, *TEXT])
@torch.no_grad()
def test_in_int8_a_family_stays_near_float32_and_padding_changes_nothing(base, name):
    backbone, examples = backbone_of(base(name)), examples_for(name, (3, 9, 1))
    exact = backbone(batch(examples)).values
    quantize(backbone)
    found = backbone(batch(examples))
    assert 1e-4 < (found.values - exact).norm() / exact.norm() < 0.05
    for values, length, example in zip(found.values, found.lengths, examples, strict=True):
        torch.testing.assert_close(values[:length], backbone(batch([example])).values[0], atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("beam", [1, 3])
def test_whisper_s_pooled_steps_change_no_answer(base, here, monkeypatch, precision, beam):
    config = shutil.copytree(base("whisper"), here / "wide") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"decoder_attention_heads": 1}))  # a whole vector
    search = [f"beam={beam}", "length_allowance=8", "length_ratio=0", "details=true"]
    model = seqwright.load(config.parent, overrides=[f"output.search.{each}" for each in search], precision=precision)
    recordings = [speech(1.3), 0 * speech(1), speech(1.9, seed=1)]
    with torch.no_grad():
        assert model.network.head.decoder.for_batch(None).pooled
    tuned = model.predict(recordings)
    monkeypatch.setattr(whisper, "can_pool", lambda *_: False)
    for found, plain in zip(tuned, model.predict(recordings), strict=True):
        assert (found.value, found.language) == (plain.value, plain.language)
        assert [(each.start, each.end) for each in found.words] == [(each.start, each.end) for each in plain.words]
        assert found.token_scores == pytest.approx(plain.token_scores, abs=2e-3)
        assert found.attention == pytest.approx(plain.attention, abs=1e-3)
    assert [bool(each.value) for each in tuned] == [True, False, True]
