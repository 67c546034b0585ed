"""This module answers what a format itself tells of its columns, and finds the texts that are tags or mere notices."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from seqwright.data.name_normalization import column_key
from seqwright.init.questions import Question, Questions

if TYPE_CHECKING:
    from seqwright.init.columns import Column
    from seqwright.init.file_types import Source

_MOST_TAGS = 100
_SAMPLED_ROWS = 500
_NOTICE_NAMES = {"attribution", "licence", "license", "copyright", "credit", "credits", "rights", "url"}
_NOTICE = re.compile(r"\bCC[- ]?(BY|0)\b|(?i:\blicen[cs]e|\battribution\b|\bcopyright\b|\bpublic domain\b)|©")


def with_declared_answers(source: "Source", questions: Questions) -> Questions:
    """Add the answers that the file gives to those that the user has given."""
    if source.form != "table" or (declared := source.file.table.declared) is None:
        return questions
    questions = replace(questions, group_by=questions.group_by or declared.group_by)
    is_forecast = declared.target is None and declared.source is None
    if declared.target and not questions.horizon and list(questions.target) in ([], [declared.target]):
        return replace(questions, target=[declared.target], type=questions.type or declared.type)
    if not is_forecast:
        return replace(questions, type=questions.type or (declared.type if declared.source else None))
    has_target = set(questions.target) - {"value"} or any(column.is_named_as_target for column in source.columns)
    if questions.horizon is None and not has_target:
        horizon = declared.horizon or int(
            questions.ask(Question("--horizon", "How many steps ahead should it forecast?"))
        )
        questions = replace(questions, horizon=horizon)
    if questions.horizon and not questions.target and source.file.table.matches("value"):
        return replace(questions, target=["value"])
    return questions


def is_notice(column: "Column") -> bool:
    """Tell a column that says where its row comes from, or under what terms, and so cannot be an input."""
    is_worded_so = sum(bool(_NOTICE.search(cell)) for cell in column.sample) > 0.9 * len(column.sample)
    return column_key(column.name) in _NOTICE_NAMES or is_worded_so or (column.distinct == 1 < len(column.table))


def are_tags(tags: Sequence[str], texts: Sequence[str]) -> bool:
    """Tell whether each of the `tags` has a label for each word of its text."""
    pairs = [(own.split(), text.split()) for own, text in zip(tags, texts, strict=False)]
    labels, words = ({word for pair in pairs for word in pair[side]} for side in (0, 1))
    return all(len(own) == len(other) for own, other in pairs) and len(labels) <= min(_MOST_TAGS, len(words) / 2)


def holds_tags(column: "Column") -> bool:
    """Tell whether a column labels the words of another one."""
    table = column.table
    if table.declared and table.declared.source:
        return table.declared.type == "classes" and column.name != table.declared.source
    own = table.column(column.name)[:_SAMPLED_ROWS]
    others = (table.column(name) for name in table.names if name != column.name and table.is_readable(name))
    return any(" " in cell for cell in own) and any(are_tags(own, other[:_SAMPLED_ROWS]) for other in others)
