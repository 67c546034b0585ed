"""This module finds a trained model's fields in a table that names them otherwise than its training data did."""

import re
from collections.abc import Mapping
from typing import Any

from seqwright.data.audio import has_audio_suffix
from seqwright.data.field import OUTPUT, ColumnField, Field
from seqwright.data.formats.corpus import Corpus
from seqwright.data.formats.in_memory import PythonData, PythonExamples
from seqwright.data.formats.lines import Lines, TextFormat, has_cells
from seqwright.data.name_normalization import are_counted, column_key
from seqwright.data.reader import DataFile
from seqwright.data.tables.table import Table
from seqwright.findings import Code, Findings, quoted

# The usual names of a column, the likeliest first.
TRANSCRIPT_NAMES = ("text", "sentence", "transcript", "transcription", "normalized text")
_LABEL_NAMES = ("label", "labels", "class", "category", "intent")
_TAG_NAMES = ("tags", "ner tags", "labels")
_SOURCE_NAMES = ("source", "src", "input", "tokens", "words", "text", "sentence")
_TARGET_NAMES = ("target", "tgt", "trg", "output", "translation", "reference")
# These are the usual codes of ISO 639-1, less those that more often mean something else, such as `id` and `no`.
_LANGUAGES = re.findall(
    r"\w+",
    "af ar az bg bn bs ca cs cy da de el en eo es et eu fa fi fr ga gl gu ha he hi hr hu hy is it ja ka kk km kn ko lt "
    "lv mk ml mn mr ms mt nb ne nl nn pa pl ps pt ro ru si sk sl sq sr sv sw ta te th tl tr uk ur uz vi xh yo zh zu",
)
_LANGUAGE = re.compile(r"(?:.*\.)?([a-z]{2})(?:[- ][a-z]{2,4})?")  # as in `translation.en` and `en-us`


def recording_columns(table: Table) -> list[str]:
    """Return the columns that hold recordings or, if there are none, those that mostly name some."""
    if table.embedded:
        return list(table.embedded)
    found = []
    for name in filter(table.is_readable, table.names):
        cells = [cell for cell in table.column(name).sample(100).to_pylist() if cell]
        if 2 * sum(map(has_audio_suffix, cells)) > len(cells):
            found.append(name)
    return found


def matched_field(
    name: str, fields: Mapping[str, Field[Any, Any]], files: Mapping[str, DataFile], findings: Findings
) -> Field[Any, Any]:
    """Return the field `name`, with the column of its file that stands for its own. A note says which that is."""
    field, file = fields[name], files[name]
    if file.options.model_columns is None or not isinstance(field, ColumnField) or not _is_table(field, file):
        return field
    if field.column is not None and (file.table.matches(field.column) or file.format.lacks_names(field.column)):
        return field
    if field.column is None and field.columns_read():
        return field
    sharing = {other: fields[other] for other in files if files[other] is file}
    column = _by_language(name, field, file.table) or _by_role(name, field, sharing, file.table)
    if column is None or any(column in other.columns_read() for other in sharing.values()):
        return field
    message = f"reading {'the target' if name == OUTPUT else f'`{name}`'} from the column {quoted(column)}"
    help = f"if that is the wrong one, call the right one {quoted(field.column or column)}"
    findings.add("note", Code.INFERRED_SETTING, message, file.table.header, help, cause=(file.path, name))
    return field.model_copy(update={"column": column})


def _is_table(field: ColumnField[Any, Any], file: DataFile) -> bool:
    """Tell whether a file has columns to choose from. Where it may just as well be lines, it is."""
    format = file.format
    if file.holds_vectors or file.is_listing or isinstance(format, Corpus | Lines | PythonData | PythonExamples):
        return False
    if format.lacks_names(field.column or "") or (format.has_sequences and field.column is None):
        return False
    if not isinstance(format, TextFormat) or format.is_structured or field.column or field.reads_recordings:
        return True
    return file.holds_several_fields and has_cells(format.content.first_text)


def language_of(name: str) -> str | None:
    """Return the code of the language that a column of this name holds, if the name says one."""
    found = _LANGUAGE.fullmatch(column_key(name))
    return found[1] if found and found[1] in _LANGUAGES else None


def _by_language(name: str, field: ColumnField[Any, Any], table: Table) -> str | None:
    language = language_of(field.column or name)
    found = [each for each in table.names if language and language_of(each) == language]
    return found[0] if len(found) == 1 else None


def _by_role(name: str, field: Field[Any, Any], sharing: Mapping[str, Field[Any, Any]], table: Table) -> str | None:
    if field.reads_recordings:
        return found[0] if len(found := recording_columns(table)) == 1 else None
    inputs = [other for other in sharing if other != OUTPUT]
    if len(inputs) > 1 or any(sharing[other].by_rows for other in inputs):
        return table.declared.target if table.declared and name == OUTPUT else None
    is_spoken = any(sharing[other].reads_recordings for other in inputs)
    usual: tuple[str, ...]
    if name != OUTPUT:
        usual = (name, *_SOURCE_NAMES)
    elif field.unit != "tokens":
        usual = (*_LABEL_NAMES, *_TAG_NAMES, *TRANSCRIPT_NAMES * is_spoken)
    else:
        usual = (*TRANSCRIPT_NAMES * is_spoken, *_TARGET_NAMES)
    if column := next((table.names[index] for each in usual for index in table.matches(each)), None):
        return column
    if table.declared and table.declared.source and name != OUTPUT and are_counted(table.names):
        return table.declared.source
    # A pair without names of its own has the source first. Of a pair of languages, the input's tells the other.
    is_languages = len(table.names) == 2 and all(map(language_of, table.names))
    if is_spoken or not (is_languages or (are_counted(table.names) and len(table.names) > 1)):
        return None
    if is_languages and inputs and isinstance(source := sharing[inputs[0]], ColumnField):
        if own := _by_language(inputs[0], source, table):
            has_own_language = any(map(language_of, field.columns_read()))
            return None if has_own_language else next(each for each in table.names if each != own)
        if language_of(source.column or inputs[0]):
            return None
    return table.names[0 if name != OUTPUT else 1 if field.unit == "tokens" else -1]
