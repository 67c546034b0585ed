"""The flags of `test` and `decode` as settings of a trained model's output."""

import math
from functools import reduce
from operator import getitem

from seqwright.compat.wav2letter.draft import Draft
from seqwright.compat.wav2letter.flags import Flags
from seqwright.compat.wav2letter.table import FLAGS
from seqwright.findings import Code, Key, listed
from seqwright.settings import Document, Origins, read_assignment

_FOR_THE_COMMAND = ("am", "test", "datadir", "maxload", "sclite", "show", "showletters", "isbeamdump")


def needs_lexicon(flags: Flags) -> bool:
    """With a model of words, upstream searches the lexicon whatever `uselexicon` says."""
    return bool(flags["uselexicon"] or flags["decodertype"] == "wrd")


def convert_search(flags: Flags, must_exist: bool = True) -> Document:
    """For `decode` with CTC or ASG. It has no `lexicon` key if one is needed but no flag names it."""
    draft = Draft(flags, must_exist)
    by_word = flags["decodertype"] == "wrd"
    has_lexicon = needs_lexicon(flags)
    if has_lexicon:
        draft.put_paths("output.lexicon", "lexicon")
    else:
        draft.put("output.lexicon", None, "uselexicon")

    if flags["lmtype"] == "convlm":
        help = "give `--lm` an n-gram model in ARPA format, with `--lmtype=kenlm`"
        flags.report("error", Code.NOT_SUPPORTED, "a ConvLM is not supported yet", ["lmtype"], help)
    if flags["lm"].strip():
        draft.put_paths("output.language_model.path", "lm")
        draft.put("output.language_model.unit", "word" if by_word else "token", "decodertype")
    else:
        draft.put("output.language_model", None, "lm")

    search = "output.search"
    draft.copy(search, beam="beamsize", token_beam="beamsizetoken", threshold="beamthreshold")
    draft.copy(search, lm_weight="lmweight", silence_score="silscore", log_add="logadd")
    if has_lexicon:
        draft.copy(search, word_score="wordscore", smearing="smearing")
        unknown = flags["unkscore"]
        draft.put(f"{search}.unknown_score", unknown if math.isfinite(unknown) else None, "unkscore")
    if flags["lm"].strip() and "lmweight" not in flags:
        message = "`lmweight` is 0 by default, so the language model has no effect"
        flags.report("warning", Code.NO_EFFECT, message, ["lm"], "set `--lmweight`; recipes have 0.5 to 5")
    return draft.document()


def convert_search_alone(flags: Flags) -> Document:
    """A file for `decode` without its model or any other file."""
    flags.findings.raise_errors()
    document = convert_search(flags, must_exist=False)
    if names := [name for name in _FOR_THE_COMMAND if flags[name] != FLAGS[name].default]:
        message = f"a config has no key for {listed(names)}"
        flags.report("note", Code.NO_EFFECT, message, names, "name the model and the data in `seqwright evaluate`")
    flags.report_unread()
    flags.findings.raise_errors()
    for given in flags.assignments:
        document = document.overridden(*read_assignment(str(given.value), flags.findings))
    return document


def convert_greedy(flags: Flags) -> Document:
    """For `test` with CTC or ASG."""
    draft = Draft(flags, must_exist=False)
    draft.put("output.lexicon", None)
    draft.put("output.language_model", None)
    return draft.document()


def convert_seq2seq_search(flags: Flags, greedy: bool) -> Document:
    """The model's own beam stays unless one is given: upstream's default of 2500 is meant for CTC and ASG."""
    draft = Draft(flags, must_exist=False)
    if greedy:
        draft.put("output.search.beam", 1)
    elif "beamsize" in flags:
        draft.copy("output.search", beam="beamsize")
    if not greedy and flags["lm"]:
        message = "a language model with a seq2seq criterion is not supported yet"
        flags.report("error", Code.NOT_SUPPORTED, message, ["lm"], "pass `--lm=` to decode without one")
    return draft.document()


def overrides_of(document: Document) -> list[tuple[Key, Document]]:
    """The settings one by one, so that those of `output.search` which no flag has stay as the model has them."""
    output = document.values.get("output", {})
    keys: list[Key] = [("output", name) for name in output if name != "search"]
    keys += [("output", "search", name) for name in output.get("search", ())]
    return [(key, _below(document, key)) for key in keys]


def _below(document: Document, key: Key) -> Document:
    origins = {
        other[len(key) :]: origin for other, origin in document.origins.written.items() if other[: len(key)] == key
    }
    return Document(reduce(getitem, key, document.values), Origins(origins))
