"""This module drafts the settings of the inputs and the output, from what their files or columns hold."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seqwright.data.formats.class_folders import ClassFolders
from seqwright.data.tables.numbers import is_numeric
from seqwright.files import on_disk
from seqwright.findings import Code, listed, refusal
from seqwright.init.columns import Column, Roles, are_labels
from seqwright.init.declared_columns import are_tags, holds_tags, is_notice
from seqwright.init.file_types import Source
from seqwright.init.questions import Question, Questions
from seqwright.settings.yaml import Commented

Section = dict[str, Any]

_MOST_LISTED_COLUMNS = 20
_INPUT_TYPES = {"list": "audio", "recordings": "audio", "lines": "text", "records": "series"}
_INPUT_COMMENTS = {
    "audio": "read as log-mel bands, unless you set `features`",
    "text": "split by a `tokenizer` that is learnt from this text",
    "series": "a vector for each step",
}
_OUTPUT_COMMENTS = {
    "values": "numbers",
    "classes": "one of the labels that training has seen",
    "transcript": "text in the input's own order; for a translation, `text`",
    "text": "free text",
}


def inputs_of(source: Source, roles: Roles, targets: Sequence[Column]) -> dict[str, Section]:
    """Return the inputs that a source holds, by a name for each."""
    if source.form != "table":
        kind = _INPUT_TYPES[source.form]
        return {kind: {"type": Commented(kind, _INPUT_COMMENTS[kind])}}
    free = [column for column in roles.free if all(column.name != target.name for target in targets)]
    if not roles.has_an_example_a_row:
        return {"series": _series(roles, free)}
    # What a manifest has beside its recordings is about them, and will not be there at prediction.
    chosen = [("audio", each) for each in free if each.holds_recordings]
    # Beside the bytes of a recording, a path only says where they came from.
    chosen = [(kind, each) for kind, each in chosen if each.name in each.table.embedded] or chosen
    declared = source.file.table.declared
    texts = [each for each in free if each.holds_sentences and not is_notice(each) and not holds_tags(each)]
    texts = [each for each in texts if declared and each.name == declared.source] or texts
    chosen = chosen or [("text", each) for each in texts]
    if not chosen:
        help = "choose another `--target`: the model needs recordings or texts to read"
        raise refusal(Code.MISSING_COLUMN, "no column is left to predict from", source.file.table.header, help)
    inputs = {_input_name(kind, each): _column(kind, each) for kind, each in chosen}
    unchosen = [each.name for each in free if all(each is not own for _, own in chosen)]
    if left_out := unchosen + source.unreadable_columns:
        first = next(iter(inputs.values()))
        first["column"] = Commented(first["column"], f"left out: {listed(left_out, 5)}")
    return inputs


def _input_name(kind: str, column: Column) -> str:
    return f"{column.name}_{kind}" if column.name == "output" else column.name


def _column(kind: str, column: Column) -> Section:
    section: Section = {"type": kind, "column": column.name}
    if kind == "audio" and column.sample and column.name not in column.table.embedded:
        beside = on_disk(Path(column.table.places.name).parent, column.sample[0])
        if not os.path.lexists(beside) and os.path.lexists(on_disk(Path(), column.sample[0])):
            section["paths_from"] = Commented("working_directory", "where the paths in this column start")
    return section


def _series(roles: Roles, free: Sequence[Column]) -> Section:
    known = [each for each in free if not (each.is_named_as_group or each.is_named_as_target)]
    numeric = [each for each in known if each.is_numeric and not each.counts_rows_in(roles.sequences)]
    categories = [each for each in known if not each.is_numeric and each.has_few_values]
    read = {column.name for column in (*numeric, *categories)}
    left_out = [column.name for column in free if column.name not in read] + roles.source.unreadable_columns
    section: Section = {"type": Commented("series", f"left out: {listed(left_out, 5)}") if left_out else "series"}
    is_implied = all(column.name in read for column in free if column.is_numeric)
    if numeric and (len(numeric) <= _MOST_LISTED_COLUMNS or not is_implied):
        section["columns"] = Commented([each.name for each in numeric], "keep only what is known when you predict")
    if categories:
        section["categorical"] = [column.name for column in categories]
    if any(column.has_gaps for column in (*numeric, *categories)):
        section["missing"] = Commented("previous", "fills the empty cells; or mean, zero, mask")
    return section


def output_of_columns(targets: Sequence[Column], roles: Roles, is_spoken: bool) -> Section:
    first, names = targets[0], [column.name for column in targets]
    if (
        len(targets) == 1
        and roles.has_an_example_a_row
        and roles.questions.type in (None, "classes")
        and holds_tags(first)
    ):
        return _typed("classes") | {"column": first.name, "per": Commented("step", "a label for each word")}
    if all(column.is_numeric for column in targets):
        are_flags = all(set(column.sample) <= {"0", "1"} for column in targets)
        may_be_classes = are_flags or (len(targets) == 1 and first.has_few_values and not first.has_fractions)
        is_certain = are_flags or first.name.casefold() in ("label", "labels", "class")
        kind = _numbers_or_classes(may_be_classes, is_certain, listed(names, 3), roles.questions)
    else:
        kind = roles.questions.type or _type_of_texts(first.sample, is_spoken)
    section = _typed(kind)
    if kind == "values" or len(names) > 1:
        is_implied = len(names) == len(roles.free) > _MOST_LISTED_COLUMNS
        section |= {} if is_implied else {"columns": names}
    else:
        section["column"] = first.name
    if kind in ("values", "classes") and any(column.has_gaps for column in targets):
        section["missing"] = Commented("mask", "empty targets count in no loss and no score")
    return section


def output_of_texts(target: Source, inputs: Sequence[Source], questions: Questions) -> Section:
    if isinstance(target.file.format, ClassFolders):
        return _typed(questions.type or "classes")
    texts = [text.strip() for text in target.texts if text.strip()]
    if texts and all(map(is_numeric, texts)):
        may_be_classes = are_labels(texts) and all(text.lstrip("-").isdigit() for text in texts)
        return _typed(_numbers_or_classes(may_be_classes, set(texts) <= {"0", "1"}, "the target", questions))
    if not questions.type and any(are_tags(target.texts, source.texts) for source in inputs if source.form == "lines"):
        return _typed("classes") | {"per": Commented("step", "a label for each word")}
    return _typed(questions.type or _type_of_texts(texts, all(source.form != "lines" for source in inputs)))


def _numbers_or_classes(may_be_classes: bool, is_certain: bool, what: str, questions: Questions) -> str:
    if questions.type or not may_be_classes or is_certain:
        return questions.type or ("classes" if may_be_classes else "values")
    text = f"Are the whole numbers in {what} classes, or values to come close to?"
    return questions.ask(Question("--type", text, ["classes", "values"], "classes"))


def _type_of_texts(texts: Sequence[str], is_spoken: bool) -> str:
    return "classes" if are_labels(texts) else "transcript" if is_spoken else "text"


def _typed(kind: str) -> Section:
    return {"type": Commented(kind, _OUTPUT_COMMENTS[kind])}
