"""This module drafts the whole config: it decides which source is the target, and how the rest make up examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from seqwright.data import OUTPUT, Examples, Layout
from seqwright.data.audio import has_audio_suffix
from seqwright.data.formats.folder import numbered_files
from seqwright.data.name_normalization import are_counted
from seqwright.findings import Code, Findings, Location, listed, refusal, suggestion
from seqwright.init.base_models import with_base_model
from seqwright.init.columns import NO_COLUMN, Column, Roles
from seqwright.init.corpora import account_of, require_texts_within
from seqwright.init.declared_columns import holds_tags, with_declared_answers
from seqwright.init.field_settings import Section, inputs_of, output_of_columns, output_of_texts
from seqwright.init.file_types import Source
from seqwright.init.forecast import draft_forecast
from seqwright.init.questions import Question, Questions
from seqwright.init.split_names import in_order_of, own_words, sort_into_splits
from seqwright.init.streaming_network import with_streaming_layers
from seqwright.init.translator import with_translator
from seqwright.model.cleaning import survey
from seqwright.settings.types import written_from
from seqwright.settings.yaml import Commented, as_yaml, uncommented

_TARGET_WORDS = {"tgt", "trg", "target", "targets", "label", "labels", "tags", "out", "output", "outputs", "y"}
_MOST_FAULTY = 0.6  # of the pairs, for cleaning to be the cure
_USUAL_WINDOW = 24  # rows, unless the series is too short for it
_NEIGHBOURS = 10_000  # files, among which recordings are looked for
_HEADING = """\
# Paths are relative to this file. `seqwright check` tries it, and `seqwright train` runs it.
# The layers, the batch size and the number of epochs follow from the data, unless you set them.
"""


@dataclass(frozen=True)
class Draft:
    """A `Draft` holds the sections that the files of one split call for."""

    layout: Section
    inputs: Mapping[str, Section]
    output: Section
    places: Mapping[str, int] | None = None  # of each field among a split's paths; without, each path holds them all


def draft_config(
    paths: Sequence[Path], dev: Sequence[Path], test: Sequence[Path], questions: Questions, folder: Path
) -> str:
    """Return the config as YAML, for a file in `folder`."""
    splits = sort_into_splits(paths, dev, test)
    counted = [name for name in questions.target if are_counted([name])]
    require_texts_within(splits["train"])
    sources = [Source(path, counted) for path in splits["train"]]
    draft = draft_from_one(sources[0], questions) if _are_alike(sources) else _from_several(sources, questions)
    _refuse_idle_flags(draft, questions, sources[0])
    if questions.streaming:
        draft = replace(draft, inputs=with_streaming_layers(draft.inputs, draft.output, sources[0]))
    by_field = {name: sources[(draft.places or {}).get(name, 0)] for name in (*draft.inputs, OUTPUT)}
    inputs, output = with_base_model(draft.inputs, draft.output, by_field, questions, folder)
    data: Section = {}
    for split, own in splits.items():
        own = in_order_of(splits["train"], own) if draft.places else own
        written = [written_from(folder, path) for path in own]
        named = {name: written[index] for name, index in (draft.places or {}).items()}
        data[split] = named or (written if len(written) > 1 else written[0])
    if "dev" not in data:
        data["train"] = Commented(data["train"], "a tenth is set aside to pick the best model, unless you add `dev`")
    sides, model = _pairs_of_texts(draft, sources), {"inputs": inputs, OUTPUT: output}
    if sides and len(inputs) == 1 and not any("base_model" in section for section in inputs.values()):
        model = with_translator(inputs, output, sides)
    if sides and (faulty := _faulty_share(sides)) is not None:
        data["clean"] = Commented(True, f"about {faulty:.0%} of the pairs seem faulty; `check` tells which")
    heading = _HEADING + account_of([*paths, *dev, *test], splits)
    return heading + as_yaml({"data": data | draft.layout} | model)


def _pairs_of_texts(draft: Draft, sources: Sequence[Source]) -> list[Sequence[str]] | None:
    """Return the texts of the first input and of the output, if both are texts and they are as many."""
    sides = []
    for name, section in (next(iter(draft.inputs.items())), (OUTPUT, draft.output)):
        kind, column = map(uncommented, map(section.get, ("type", "column")))
        if kind != "text":
            return None
        own = [sources[draft.places[name]]] if draft.places else sources
        sides.append(Examples.joined([each.file.texts(column, Findings()).without_blank_end() for each in own]).items)
    return sides if len(sides[0]) == len(sides[1]) > 0 else None


def _faulty_share(sides: Sequence[Sequence[str]]) -> float | None:
    """Return the share of faulty pairs, if there are many such."""
    found = survey(sides[0], sides[1])
    # Files that are out of line need mending, which `check` will say.
    if not found.has_many or found.faulty > _MOST_FAULTY * found.pairs:
        return None
    return found.faulty / found.pairs


def _refuse_idle_flags(draft: Draft, questions: Questions, source: Source) -> None:
    for key in ("horizon", "window", "group_by", "time", "known_ahead", "absent"):
        used = [*draft.layout, *draft.output, *(name for input in draft.inputs.values() for name in input)]
        if getattr(questions, key) not in (None, 0, (), NO_COLUMN) and key not in used:
            message = f"`--{key.replace('_', '-')}` does not apply to these files"
            help = "leave it out; it is for a table that holds both the inputs and the target"
            raise refusal(Code.INVALID_VALUE, message, Location.of(source.path), help)


def _are_alike(sources: Sequence[Source]) -> bool:
    """Tell whether the sources are parts of one data set, and not the fields of the same examples."""
    if len(sources) == 1 or all(source.form == "list" for source in sources):
        return True
    if any(source.form != "table" or source.has_an_example_a_file for source in sources):
        return False
    return len({frozenset(source.file.table.names) for source in sources}) == 1


def draft_from_one(source: Source, questions: Questions) -> Draft:
    """Draft from a source that holds both the inputs and the target."""
    questions = with_declared_answers(source, questions)
    roles = Roles(source, questions)
    if source.form == "list":
        return Draft({}, inputs_of(source, roles, ()), output_of_texts(source, [source], questions))
    if source.form != "table":
        message, help = "these examples have no targets", "name the file of their targets as well"
        if source.form == "recordings":
            help = "write a table with a column of the paths and one of the labels or transcripts"
        elif any(has_audio_suffix(each.name) for each in islice(source.path.parent.glob("*/*"), _NEIGHBOURS)):
            help = "for the recordings near it, name their folder and that of their texts; or list both in a CSV file"
        if source.form == "lines":
            source.file.table  # noqa: B018 (if it is a table with faulty rows, this says which)
        raise refusal(Code.MISSING_KEY, message, Location.of(source.path), help)
    targets = list(map(roles.named, questions.target))
    if horizon := _horizon(roles, targets):
        roles = roles if questions.horizon else Roles(source, replace(questions, horizon=horizon))
        layout, inputs, output = draft_forecast(roles, targets, horizon)
        return Draft(_layout(roles) | layout, inputs, output)
    targets = targets or [_ask_for_target(roles)]
    inputs = inputs_of(source, roles, targets)
    is_spoken = all(section["type"] != "text" for section in inputs.values())
    layout, output = _layout(roles), output_of_columns(targets, roles, is_spoken)
    if roles.is_one_series or questions.window:
        layout["window"] = Commented(_window(roles), "the rows that the model reads, up to the one to predict for")
    return Draft(layout, inputs, output)


def _horizon(roles: Roles, targets: Sequence[Column]) -> int:
    """Return the horizon, if any. One long series of numbers is likely to be forecast; else a flag must say so."""
    questions = roles.questions
    if roles.has_an_example_a_row:
        return 0
    if questions.horizon is not None or not roles.is_one_series or questions.type not in (None, "values"):
        return questions.horizon or 0
    if not all(column.is_numeric for column in targets) or (not targets and roles.likely_targets()):
        return 0
    text = "How many rows ahead should it forecast? With 0, it predicts a column from the others."
    return int(questions.ask(Question("--horizon", text)))


def _ask_for_target(roles: Roles) -> Column:
    if len(likely := roles.likely_targets()) == 1:
        return likely[0]
    choices = [column.name for column in roles.free]
    # Of a pair of texts, the second is more often the translation; and of several kinds of tags, the last is wanted.
    is_pair = len(likely) == 2 and all(column.holds_sentences for column in likely)
    usual = likely[-1].name if is_pair or (likely and roles.has_an_example_a_row and holds_tags(likely[-1])) else None
    return roles.named(roles.questions.ask(Question("--target", "Which column should it predict?", choices, usual)))


def _window(roles: Roles) -> int:
    rows = len(roles.sequences) // (int(roles.sequences.max()) + 1)
    return roles.questions.window or max(1, min(_USUAL_WINDOW, rows // 5))


def _layout(roles: Roles) -> Section:
    layout: Section = {}
    if roles.group:
        layout["group_by"] = Commented(
            roles.group.parts or roles.group.name, "rows with the same value here form one sequence"
        )
    if roles.time:
        layout["time"] = Commented(roles.time.parts or roles.time.name, "checked for order and gaps")
    return layout


def _from_several(sources: Sequence[Source], questions: Questions) -> Draft:
    _refuse_a_folder_a_class(sources)
    words = own_words([source.path for source in sources])
    place = _target_place(sources, words, questions)
    questions = replace(questions, target=())
    layout, inputs, places = Section(), dict[str, Section](), dict[str, int]()
    for index, source in enumerate(sources):
        roles = Roles(source, questions)
        for kind, section in inputs_of(source, roles, ()).items() if index != place else ():
            name = "_".join(words[index])
            name = name if name and name not in (OUTPUT, *inputs) else f"{kind}_{len(inputs) + 1}"
            inputs[name], places[name] = section, index
            layout |= _layout(roles) if source.form == "table" else {}
    target, others = sources[place], [source for source in sources if source is not sources[place]]
    if target.form == "table":
        roles = Roles(target, questions)
        keys = Layout.model_validate({key: each.value for key, each in layout.items()}).columns_with_roles
        if not (columns := [column for column in target.columns if column.name not in keys]):
            message, help = "no column is left to predict", "add the targets, or name their file with `--target`"
            raise refusal(Code.MISSING_COLUMN, message, target.file.table.header, help)
        output = output_of_columns(columns, roles, all(source.form != "lines" for source in others))
    elif target.form == "recordings":
        help = "name the file of their transcripts or labels with `--target`"
        raise refusal(Code.NOT_SUPPORTED, "recordings cannot be a target", Location.of(target.path), help)
    else:
        output = {"type": "values"} if target.form == "records" else output_of_texts(target, others, questions)
    return Draft(layout, inputs, output, places | {OUTPUT: place})


def _refuse_a_folder_a_class(sources: Sequence[Source]) -> None:
    if not all(source.has_an_example_a_file for source in sources):
        return
    if all(source.form == "recordings" for source in sources):
        help = "write a table with a column of the paths and one of the labels"
    elif not set.intersection(*(set(numbered_files(source.path)) for source in sources)):
        help = "put the examples in one table, with a column of labels; or, if the files go in pairs, number them alike"
    else:
        return
    message = f"a folder for each class is not supported: {listed([str(source.path) for source in sources], 3)}"
    raise refusal(Code.NOT_SUPPORTED, message, Location.of(sources[0].path), help)


def _target_place(sources: Sequence[Source], words: Sequence[list[str]], questions: Questions) -> int:
    names = [str(source.path) for source in sources]
    if not questions.target:
        marked = [index for index, own in enumerate(words) if _TARGET_WORDS & set(own)]
        texts = [index for index, source in enumerate(sources) if source.form == "lines"]
        for likely in (marked, texts):
            if len(likely) == 1:
                return likely[0]
        choices = [name for name, source in zip(names, sources, strict=True) if source.form != "recordings"] or names
        return names.index(questions.ask(Question("--target", "Which file should it predict?", choices, choices[-1])))
    answer = questions.target[0]
    found = [index for index, source in enumerate(sources) if source.path.resolve() == Path(answer).resolve()]
    found = found or [index for index, own in enumerate(words) if answer.casefold() in own]
    if len(found) != 1 or len(questions.target) > 1:
        message, help = "`--target` must name one of the training files", suggestion(answer, names, "files")
        raise refusal(Code.INVALID_VALUE, message, Location.of(Path(answer)), help)
    return found[0]
