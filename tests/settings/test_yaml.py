"""Origins through merges and overrides, and turning "set this key" into an edit."""

from pathlib import Path

import pytest

from seqwright.checks.fixes import Fixer
from seqwright.findings import Code, Finding, Findings, RefusedError, SetKey
from seqwright.settings import FilePath, Names, Settings, read_assignment, read_yaml, validate


def read(text, name="config.yaml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return read_yaml(Path(name), Findings())


def where(document, *key):
    return str(document.origins.find(key)[0].location)


def test_scalars_mean_what_they_look_like(here):
    values = read("rate: 1e-3\nlanguage: no\nday: 2024-01-02\nflag: &on true\nagain: *on\n3: x").values
    assert values == {"rate": 0.001, "language": "no", "day": "2024-01-02", "flag": True, "again": True, "3": "x"}


def test_origins_survive_merges_and_overrides(here):
    document = read("base: &base\n  size: 1\n  depth: 2\nown:\n  <<: *base\n  depth: 3\n  list:\n    - a\n    - b\n")
    document = document.overridden(*read_assignment("own.list.0={deep: 4}", Findings()))
    assert document.values["own"] == {"size": 1, "depth": 3, "list": [{"deep": 4}, "b"]}
    assert where(document, "own", "size") == "config.yaml:2"
    assert where(document, "own", "depth") == "config.yaml:6"
    assert where(document, "own", "list", 1) == "config.yaml:9"
    assert where(document, "own", "list", 0, "deep") == "--set own.list.0={deep: 4}"
    assert where(document, "own", "never", "written") == "config.yaml:4"


def test_a_path_is_relative_to_whatever_names_it(here):
    class Paths(Settings):
        first: FilePath
        second: FilePath

    document = read("first: a", "sub/config.yaml").overridden(*read_assignment("second=b", Findings()))
    for path in ("sub/a", "b"):
        Path(path).touch()
    assert validate(Paths, document) == Paths(first=here / "sub/a", second=here / "b")


def test_a_config_from_another_system_or_a_web_page_means_the_same(here):
    class Source(Settings):
        path: FilePath
        columns: Names

    (path := here / "my data" / "café.csv").parent.mkdir()
    path.touch()
    text = "\ufeffpath:\xa0my data\\cafe\u0301.csv\r\ncolumns:\r\n\xa0\xa0-\xa0gro\u0308ße\r\n  - 'a\xa0b'\r\n"
    assert validate(Source, read(text)) == Source(path=path, columns=["größe", "a\xa0b"])
    with pytest.raises(RefusedError, match="a backslash starts an escape"):
        validate(Source, read('path: "data\\train.csv"\ncolumns: a'))


@pytest.mark.parametrize(
    ("before", "key", "after"),
    [
        ("a: {b: 'old'}  # kept\n", ("a", "b"), "a: {b: new}  # kept\n"),
        ("a: {c: 1}\n", ("a", "b"), "a: {b: new, c: 1}\n"),
        ("a:\n  # kept\n  c: 1\n", ("a", "b"), "a:\n  # kept\n  b: new\n  c: 1\n"),
        ("- c: 1\n", (0, "a", "b"), "- a: {b: new}\n  c: 1\n"),
    ],
)
def test_setting_a_key_edits_only_that_place(here, before, key, after):
    finding = Finding("error", Code.INVALID_VALUE, "", key, fix=SetKey(key, "new"))
    Fixer().apply([read(before).origins.locate(finding)])
    assert (Path("config.yaml").read_text(), Path("config.yaml.orig").read_text()) == (after, before)


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
MERGE_BOMB = "a0: &a0 {}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12))


@pytest.mark.parametrize(
    "text",
    [
        "a: &a [*a]",
        "a: &a {<<: *a}",
        BOMB,
        MERGE_BOMB,
        "[" * 5000,
        "a: *gone",
        "a: 1\n---\nb: 2",
        "a: \x07",
        "? [a]\n: 1",
    ],
    ids=lambda text: text[:20],
)
def test_hostile_yaml_is_a_located_finding(here, text):
    with pytest.raises(RefusedError) as refused:
        read(text)
    assert [(each.code, each.line >= 1) for each in refused.value.findings] == [("invalid-yaml", True)]
