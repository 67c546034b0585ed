"""A wrong value is reported in the words of the config."""

import inspect
import re

import pytest

from seqwright.config import Config
from seqwright.data import Data
from seqwright.findings import Code, RefusedError
from seqwright.settings import Document, Settings, validate


def sections(base=Settings):
    for each in base.__subclasses__():
        yield from [each] * (each.__module__.startswith("seqwright") and not inspect.isabstract(each))
        yield from sections(each)


def faults(section, values):
    try:
        validate(section, Document.from_python(values), check_paths=False)
    except RefusedError as refused:
        return [each for each in refused.findings if each.code != Code.MISSING_KEY]
    return []


@pytest.mark.parametrize("value", ["cvs", [[]]])
def test_no_finding_names_a_form_of_a_union_in_place_of_its_key(value):
    known = set(sections())
    assert Config in known
    for section in known:
        for key in section.model_fields:
            for each in faults(section, {key: value}):
                named = re.match(r"`([^`]*)` cannot be", each.message)
                assert not named or named[1].isidentifier(), (section, each)


@pytest.mark.parametrize("format", ["cvs", {"output": "cvs"}])
def test_a_misspelt_format_is_one_fault(format):
    [found] = faults(Data, {"train": "a.csv", "format": format})
    assert found.help == "did you mean `csv`?"
