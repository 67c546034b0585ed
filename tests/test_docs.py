"""The manual is complete and up to date, its links lead somewhere, and its commands run."""

import json
import re
import shlex
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from ruamel.yaml import YAML

from docs.generate import pages
from seqwright import Config
from seqwright.cli import app
from seqwright.config.json_schema import json_schema
from seqwright.demo import series, speech, translation
from seqwright.layers import LAYERS
from tests.layers.cases import parse
from tests.toys import write_lines

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "recipes" / "README.md",
    ROOT / "examples" / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def load(text):
    return YAML(typ="safe").load(text)


@pytest.fixture(scope="module")
def validator():
    jsonschema.Draft202012Validator.check_schema(schema := json_schema())
    return jsonschema.Draft202012Validator(schema)


def test_the_references_are_those_that_make_docs_writes(cli):
    assert [name for name, text in pages().items() if page(f"reference/{name}") != text] == []
    assert page("reference/config.schema.json") == cli("schema")[1]


def test_every_layer_and_key_is_described():
    assert [layer.kind for layer in LAYERS.members if f"`{layer.kind}`" not in page("reference/layers.md")] == []
    assert re.findall(r"^.*\|  \|$", page("reference/config.md") + page("reference/layers.md"), re.MULTILINE) == []
    assert len(parse(load(blocks(page("reference/layers.md"), "yaml")[0])["layers"])) == 5


def test_every_command_is_described():
    assert [name for name in app if name[0] != "-" and f"`seqwright {name}" not in page("reference/commands.md")] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
        text = (path.parent / target if target else path).read_text(encoding="utf-8")
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings]


def test_the_schema_takes_our_own_configs_as_written_and_as_completed(validator):
    written = [path.read_text() for path in ROOT.glob("recipes/*/*.yaml")]
    written += [demo.CONFIG for demo in (series, speech, translation)]
    written += [block for path in PAGES for block in blocks(path.read_text(encoding="utf-8"), "yaml")]
    configs = [config for config in map(load, written) if {"data", "inputs", "output"} <= set(map(str, config))]
    assert len(configs) >= 20
    for config in configs:
        validator.validate(config)
        validator.validate(json.loads(Config.model_validate(config).model_dump_json()))


@pytest.mark.parametrize(
    "section",
    [
        {"trian": {}},
        {"train": {"epochs": 0}},
        {"train": {"optimizer": {"type": "sgd", "betas": [0.9, 0.9]}}},
        {"output": {"type": "clases"}},
        {"output": {"column": "label"}},
        {"inputs": {"x": {"type": "series", "layers": ["conv"]}}},
        {"inputs": {"x": {"type": "series", "layers": [{"residual": [{"conv": {"chanels": 8}}]}]}}},
    ],
)
def test_the_schema_refuses_what_the_config_does(validator, section):
    sound = {"data": {"train": "a.csv"}, "inputs": {"x": "series"}, "output": "classes", "train": None}
    assert validator.is_valid(sound) and not validator.is_valid(sound | section)
    with pytest.raises(ValueError, match="validation error"):
        Config.model_validate(sound | section)


def speech_files(toy):
    for split in ("train", "dev", "test"):
        texts = toy.path(split, "text-in").read_text().splitlines()
        pairs = zip(toy.examples[split]["audio"], texts, strict=True)
        write_lines(Path(f"{split}.lst"), [f"{path.stem} {path} 0 {text}" for path, text in pairs])
    shutil.copy(toy.examples["test"]["audio"][0], "meeting.wav")
    write_lines(Path("meeting.txt"), toy.path("test", "text-in").read_text().splitlines()[:1])
    words = ["-1.0\t</s>", "-99\t<s>", *(f"-0.7\t{word}" for word in "abcd")]
    write_lines(Path("news.arpa"), ["\\data\\", "ngram 1=6", "", "\\1-grams:", *words, "", "\\end\\"])


def translation_files(toy):
    for split, name in (("train", "train"), ("dev", "val"), ("test", "test")):
        shutil.copy(toy.path(split, "text-in"), f"{name}.en")
        shutil.copy(toy.path(split, "text-out"), f"{name}.de")


def series_files(toy):
    random = np.random.default_rng(0)
    for split in ("train", "test"):
        rows = [f"t{row // 5},{random.normal():.2f},{random.normal():.2f},{row // 5 % 2}" for row in range(150)]
        write_lines(Path(f"{split}.csv"), ["id,a,b,label", *rows])
    hours = np.datetime64("2024-01-01T00:00") + 60 * np.arange(1100)
    write_lines(Path("load.csv"), ["date,load", *(f"{hour},{random.normal():.3f}" for hour in hours)])


def dl4j_files(toy):
    for split in ("train", "test"):
        labels = toy.path(split, "classes-out").read_text().splitlines()
        for role in ("features", "labels"):
            Path(split, role).mkdir(parents=True)
        for index, (rows, label) in enumerate(zip(toy.examples[split]["series"], labels, strict=True)):
            np.savetxt(f"{split}/features/{index}.csv", rows, "%.2f", ",")
            write_lines(Path(f"{split}/labels/{index}.csv"), [len(label) - 3])


GUIDES = {"speech": speech_files, "translation": translation_files, "series": series_files, "dl4j": dl4j_files}


@pytest.mark.parametrize("guide", GUIDES)
def test_the_commands_of_a_guide_run(cli, here, toy, guide):
    GUIDES[guide](toy)
    text = next(ROOT.glob(f"docs/*/{guide}.md")).read_text(encoding="utf-8")
    for block in blocks(text, "yaml"):
        if named := re.match(r"# (\w+\.yaml)\n", block):
            Path(named[1]).write_text(block)
    commands = [shlex.split(line, comments=True) for block in blocks(text, "sh") for line in block.splitlines()]
    assert len(commands) >= 3
    for program, *arguments in commands:
        status, _, err = cli(*arguments, *["--set", "train.steps=2"] * (arguments[0] == "train"))
        assert (program, status) == ("seqwright", 0), err
