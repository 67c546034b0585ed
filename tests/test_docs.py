"""The generated pages are complete and up to date, and the manual's configs are valid. MkDocs checks its links."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from docs.generate import pages
from seqwright import Config
from seqwright.config.json_schema import json_schema
from seqwright.demo import series, speech, translation
from seqwright.layers import LAYERS
from tests.layers.cases import parse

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
