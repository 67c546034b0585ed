"""Every family gives what transformers gives for an example alone, in any batch, and as its shape rule says."""

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from seqwright.data import Sequences
from seqwright.pretrained import BaseModelSettings, backbone_type, opened
from seqwright.pretrained.families import FAMILIES
from seqwright.pretrained.hub import quietly
from seqwright.pretrained.text_encoders import NO_PIECE

SPEECH = ["wav2vec2", "xls-r", "mms", "hubert", "wavlm", "unispeech", "unispeech-sat", "whisper"]
ENCODERS = ["bert", "distilbert", "electra", "mpnet", "modernbert", "deberta-v2", "roberta", "xlm-roberta", "camembert"]
TEXT = [*ENCODERS, "t5", "bart", "marian"]


def backbone_of(folder, **settings):
    base = opened(BaseModelSettings(name=folder, **{"learn": 0, "gives": "steps"} | settings))
    backbone = backbone_type(base)(base)
    weights, _ = backbone.published_weights(base)
    own = {backbone.published_name(name): each for name, each in backbone.named_parameters() if "lora_" not in name}
    assert own.keys() <= {f"model.{name}" for name in weights}
    for name, each in own.items():
        each.data.copy_(weights[name.removeprefix("model.")])
    return (backbone.with_marks([0], [2]) if backbone.input_kind == "text" else backbone).eval()


def examples_for(name, lengths):
    random = torch.Generator().manual_seed(0)
    if name in SPEECH:
        return [0.3 + torch.randn(1500 * length, generator=random) for length in lengths]
    return [torch.tensor([0, *torch.randint(4, 20, (length,), generator=random), 2]) for length in lengths]


def batch(examples):
    return Sequences(pad_sequence(examples, batch_first=True), torch.tensor(list(map(len, examples))))


def reference(folder, name, example):
    import transformers

    with quietly():
        model = transformers.AutoModel.from_pretrained(folder)
        if name in SPEECH:
            extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
            example = next(iter(extractor(example.numpy(), sampling_rate=16000, return_tensors="pt").values()))[0]
        if name == "modernbert":  # its classifier has a small layer of its own, which stays
            model = transformers.AutoModelForTokenClassification.from_pretrained(folder)
            model.classifier = torch.nn.Identity()
            return model(example[None]).logits[0]
    return (model.encoder if model.config.is_encoder_decoder else model)(example[None]).last_hidden_state[0]


def test_these_cases_cover_every_type():
    listed = {kind for family in FAMILIES for kind in family.model_types if family.input_kind != "series"}
    assert listed - {*SPEECH, *TEXT} == {"mt5"}  # it is T5 under another name


@pytest.mark.parametrize("name", [*SPEECH, *TEXT])
@torch.no_grad()
def test_an_example_in_a_batch_gets_what_transformers_gives_it_alone(base, name):
    backbone, examples = backbone_of(base(name)), examples_for(name, (3, 9, 1))
    found = backbone(batch(examples))
    shape = backbone.shape(backbone.base)
    assert found.lengths.tolist() == [shape.lengths(len(each)) for each in examples]
    assert found.values.shape[1:] == (found.lengths.max(), shape.width)
    assert not found.values.masked_select(~found.mask()).any()
    for values, length, example in zip(found.values, found.lengths, examples, strict=True):
        torch.testing.assert_close(values[:length], reference(base(name), name, example)[:length], atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "gives"), [("whisper", "steps"), ("roberta", "steps"), ("bert", "summary"), ("bart", "steps")]
)
@torch.no_grad()
def test_an_example_beyond_the_context_is_read_whole_and_changes_no_other(base, name, gives):
    backbone, (short, long) = backbone_of(base(name), gives=gives), examples_for(name, (4, 70))
    found, alone = backbone(batch([short, long])), backbone(batch([short]))
    assert found.lengths.tolist() == [backbone.shape(backbone.base).lengths(len(each)) for each in (short, long)]
    torch.testing.assert_close(found.values[0, : alone.lengths[0]], alone.values[0], atol=1e-4, rtol=1e-4)
    changed = long.clone()
    changed[-300 if name == "whisper" else -2] += 5
    assert not torch.allclose(backbone(batch([changed])).values[0, -1], found.values[1, -1])


@pytest.mark.parametrize(("name", "gives"), [("bert", "steps"), ("bert", "summary"), ("t5", "steps")])
@torch.no_grad()
def test_texts_of_unlike_lengths_are_encoded_apart_and_keep_their_places(base, name, gives):
    backbone, examples = backbone_of(base(name), gives=gives), examples_for(name, [1, 2, 20, 1] * 6)
    widths = []
    embedding = backbone.encoder.get_input_embeddings()
    embedding.register_forward_hook(lambda _, ids, __: widths.append(ids[0].shape[1]))
    found = backbone(batch(examples))
    assert widths == [22, 4]
    for values, length, example in zip(found.values, found.lengths, examples, strict=True):
        torch.testing.assert_close(values[:length], backbone(batch([example])).values[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["bert", "t5"])
@torch.no_grad()
def test_a_word_gets_the_vector_of_its_first_piece(base, name):
    backbone = backbone_of(base(name), gives="words")
    words = torch.tensor([[5, 6, NO_PIECE], [7, NO_PIECE, NO_PIECE], [8, 9, 10]])
    found, pieces = backbone(batch([words[:1], words])), backbone(batch([torch.tensor([0, 5, 6, 7, 8, 9, 10, 2])]))
    torch.testing.assert_close(found.values[1], pieces.values[0, [1, 3, 4]], atol=1e-5, rtol=1e-5)
    assert found.lengths.tolist() == [1, 3] and not found.values[0, 1:].any()


@pytest.mark.parametrize("name", ["wav2vec2", "wavlm", "whisper", "modernbert", "t5"])
@pytest.mark.parametrize("learn", [1, "all", "lora"])
def test_what_is_to_learn_gets_a_gradient_and_the_rest_none(base, name, learn):
    backbone = backbone_of(base(name), learn=learn, layers=2).train()
    values = backbone(batch(examples_for(name, (3, 5)))).values
    (values * torch.randn_like(values)).sum().backward()
    named = dict(backbone.named_parameters())
    learning = {name for name, each in named.items() if each.requires_grad}
    assert learning == {name for name, each in named.items() if each.grad is not None}
    assert backbone.fixed == {each for name, each in named.items() if name not in learning}
    assert all("lora_" in each for each in learning) == (learn == "lora")
    layers = {int(part) for name in learning for part in [next(filter(str.isdigit, name.split(".")), None)] if part}
    assert layers == ({1} if learn == 1 else {0, 1})
    assert not any("feature_extractor" in each or "embeddings.tok" in each or "shared" in each for each in learning)


@torch.no_grad()
def test_whisper_tells_a_steady_sound_from_one_that_comes_and_goes(base):
    random, time = np.random.default_rng(0), np.arange(24000) / 16000
    noise, hum = random.normal(0, 0.1, len(time)), 0.3 * np.sin(2 * np.pi * 50 * time)
    syllables = 0.2 * np.sin(2 * np.pi * 400 * time) * (np.sin(2 * np.pi * 2 * time) > 0.3)
    sounds = [
        0 * noise[:999],
        noise,
        hum + noise / 100,
        noise[:17000] + 0.5,
        syllables + noise,
        syllables / 1000,
        hum[:4000],
    ]
    found = backbone_of(base("whisper"), gives="memory")(batch([torch.tensor(each).float() for each in sounds]))
    assert found.state[0].tolist() == [True] * 4 + [False] * 3
