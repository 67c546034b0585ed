"""A model file is refused or usable, even if whoever damaged it has put its checksum right."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

import seqwright
from seqwright.findings import Code, RefusedError
from seqwright.model.file import _checksum
from seqwright.training import run
from tests.fuzz.mutation import NUMBERS, fuzz, mutated_bytes, mutated_json, written
from tests.toys import write_tracks

pytestmark = pytest.mark.usefixtures("here")

DTYPES = [torch.float64, torch.bfloat16, torch.int64, torch.int32, torch.uint8, torch.bool, torch.complex64]


def parts(path):
    with safetensors.safe_open(path, "pt") as file:
        metadata = {key: json.loads(text) for key, text in file.metadata().items() if key != "sha256"}
    return metadata, safetensors.torch.load(Path(path).read_bytes())


def sealed(metadata, tensors):
    texts = {key: json.dumps(value) for key, value in sorted(metadata.items())}
    return safetensors.torch.save(tensors, texts | {"sha256": _checksum(texts, tensors)})


def mutated_tensor(random, tensor):
    flat = tensor.flatten().clone()
    if random.random() < 0.5:
        values = torch.tensor([*map(float, NUMBERS), torch.inf, torch.nan])
        flat[random.randrange(len(flat))] = random.choice(values.to(flat.dtype))
        return flat.view(tensor.shape)
    others = [flat[1:], flat[:0], flat[0], flat.repeat(2), flat[None], flat.flip(0).view(tensor.shape)]
    return random.choice([*others, tensor.to(random.choice(DTYPES))]).clone()


def mutated_file(random, metadata, tensors, sections):
    """Of the config, only the `sections` change."""
    metadata, tensors, kind = dict(metadata), dict(tensors), random.random()
    if kind < 0.05:
        return mutated_bytes(random, sealed(metadata, tensors))
    if kind < 0.45:
        config, section = metadata["config"], random.choice(sections)
        metadata["config"] = config | {section: mutated_json(random, config[section])}
    elif kind < 0.7:
        key = random.choice(sorted(metadata.keys() - {"seqwright_format"}))
        metadata[key] = mutated_json(random, metadata[key])
    elif kind < 0.95:
        group = random.choice(sorted({name.partition("/")[0] for name in tensors}))
        name = random.choice(sorted(name for name in tensors if name.startswith(group)))
        tensors[name] = mutated_tensor(random, tensors[name])
    else:
        named = random.choice([metadata, tensors])
        del named[random.choice(sorted(named))]
    return sealed(metadata, tensors)


def tracks_config(folder, output, **train):
    layers = [{"residual": [{"conv": {"channels": 4, "padding": "causal"}}]}, {"lstm": 4}]
    return {
        "run_dir": folder / "run",
        "data": {"train": write_tracks(folder / "tracks.csv"), "group_by": "id"},
        "inputs": {"x": {"type": "series", "columns": ["a", "b"], "categorical": ["label"], "layers": layers}},
        "output": {"type": "values", **output},
        "train": {"steps": 1, **train},
    }


@pytest.fixture(scope="module")
def models(toy, trained, tmp_path_factory):
    """The parts of each model, with data to predict and to evaluate on."""
    folder = tmp_path_factory.mktemp("models")
    speech, text = (
        toy.config("audio", "transcript", folder / "speech", steps=1),
        toy.config("text", "text", folder / "text", steps=1),
    )
    speech["output"] |= {"lexicon": "train", "language_model": "train", "search": {"beam": 4, "tune": False}}
    text["inputs"]["x"]["tokenizer"] = {"type": "sentencepiece"}
    text["output"] |= {"search": {"beam": 2, "length_allowance": 2, "length_ratio": 0}}
    steps = tracks_config(folder, {"columns": ["y"], "per": "step", "relative_to": ["a"]})
    forecast = tracks_config(folder, {"columns": ["a"], "horizon": 1}) | {"run_dir": folder / "forecast"}
    for config in (speech, text, steps, forecast):
        seqwright.train(config, quiet=True)

    def few(input_type, output_type):
        files = toy.files("test", input_type, output_type)
        short = {name: path.with_name(f"few.{path.name}") for name, path in files.items()}
        for name, path in files.items():
            short[name].write_text("".join(path.read_text().splitlines(keepends=True)[:2]))
        return short

    table = write_tracks(folder / "few.csv", 2)
    data = {
        folder / "speech": few("audio", "transcript"),
        folder / "text": few("text", "text"),
        trained("text", "classes"): few("text", "classes"),
        folder / "run": table,
        folder / "forecast": table,
    }
    return [(parts(run_dir / "model.safetensors"), files) for run_dir, files in data.items()]


def test_a_model_is_refused_or_predicts_and_evaluates(models):
    def use(content, data):
        try:
            model = seqwright.load(written("model", content))
        except RefusedError as refused:
            assert [(each.code, each.file) for each in refused.findings] == [(Code.BAD_MODEL_FILE, "model")]
            raise
        model.predict_file({"x": data["x"]} if isinstance(data, dict) else data)
        model.evaluate(data)

    def trial(random):
        own, data = random.choice(models)
        use(mutated_file(random, *own, ["inputs", "inputs", "output", "output", "data"]), data)

    for own, data in models:
        use(sealed(*own), data)
    fuzz(trial, 60)


def test_a_checkpoint_is_refused_or_resumed(here):
    config = tracks_config(here, {"columns": ["y"], "per": "step"}, moving_average=0.9)
    seqwright.train(config, quiet=True)
    plan = seqwright.check(config | {"train": config["train"] | {"steps": 2}}).plan
    own = parts("run/checkpoint.safetensors")
    Path("run").rename("first")

    def trial(random):
        shutil.rmtree("run", ignore_errors=True)
        shutil.copytree("first", "run", ignore=shutil.ignore_patterns("checkpoint*"))
        written("run/checkpoint.safetensors", mutated_file(random, *own, ["inputs", "output", "data", "train"]))
        try:
            run(plan, "resume", quiet=True)
        except RefusedError as refused:
            if refused.findings[0].code != Code.NON_FINITE_LOSS:  # which is what huge weights deserve
                raise

    fuzz(trial, 12)


def changed(path, value):
    def change(metadata, tensors):
        *way, last = path
        for key in way:
            metadata = metadata[key]
        metadata[last] = value

    return change


def filled(name, value):
    return lambda metadata, tensors: tensors[name].fill_(value)


CONV = ("config", "inputs", "x", "layers", 0, "conv")
DAMAGE = {
    "a huge layer": (0, changed((*CONV, "channels"), 2**28), "weights do not fit"),
    "many layers": (0, changed(CONV[:-2], [{"gru": {"size": 1, "depth": 1000}}] * 100), "weights do not fit"),
    "huge padding": (0, changed((*CONV, "padding"), 2**30), "pads over 4,194,304 steps"),
    "deep settings": (0, changed(("config", "allow"), json.loads("[" * 101 + "]" * 101)), "deeper than 100"),
    "many settings": (0, changed(("config", "allow"), [0] * 10**6), "over 1,000,000 values"),
    "a huge beam": (1, changed(("config", "output", "search", "beam"), 10**6), "`output.search.beam`"),
    "a newer layer": (0, changed(CONV[:-1], "mamba"), "unknown layer `mamba`"),
    "an open default": (0, changed(("config", "inputs", "x", "sample_rate"), None), "`x` are incomplete"),
    "no pooling": (2, changed(("config", "output", "pooling"), None), "do not go with its layers"),
    "windows of text": (1, changed(("config", "data", "window"), 2), "have no rows"),
    "a short scaler": (3, changed(("fitted/x", "deviation"), [1]), "`x` are incomplete"),
    "a token too far": (2, changed(("fitted/x", "vocabulary", "unknown"), 99), "`x` are incomplete"),
    "endless backing off": (0, filled("tables/language_model/suffixes", 1), "do not form a tree"),
    "a word too far": (0, filled("tables/lexicon/words", 99), "do not fit its words"),
    "NaN": (2, filled("network/head.readout.projection.bias", torch.nan), "no real numbers"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_under_a_right_checksum_is_named(models, damage):
    index, change, words = DAMAGE[damage]
    metadata, tensors = parts(written("model", sealed(*models[index][0])))
    change(metadata, tensors)
    with pytest.raises(RefusedError) as refused:
        seqwright.load(written("model", sealed(metadata, tensors)))
    [finding] = refused.value.findings
    assert finding.code == Code.BAD_MODEL_FILE and words in finding.message
