"""This module converts what upstream's files still decide once a model is trained, which is mainly the search."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from seqwright.compat.opennmt.data import setting, tokenizer_keys
from seqwright.compat.opennmt.inputters import Inputters
from seqwright.compat.opennmt.located_values import Node, native_document, reworded
from seqwright.compat.opennmt.run_config import RunConfig
from seqwright.data import OUTPUT
from seqwright.findings import Code, Findings, RefusedError, Severity, refusal
from seqwright.model import ModelSpec
from seqwright.model.spec import Override
from seqwright.tokenizers.base import SPACE_MARK

_SPLITTERS = ("characters", "sentencepiece_model", "opennmt")
_NOISES = {"dropout": ("drop",), "replacement": ("replace", "filler"), "permutation": ("shuffle",)}


def convert_search(config: RunConfig) -> Node:
    """Return upstream's decoding parameters as a native `search`."""
    params, help = config["params"], "lower it, or raise `maximum_decoding_length`"
    search: dict[str, Any] = {
        "beam": 1 if config.is_language_model else params["beam_width"],  # upstream has no beam for one
        "length_penalty": params["length_penalty"],
        "length_form": "gnmt",
        "coverage_penalty": params["coverage_penalty"],
        "min_length": reworded(params["minimum_decoding_length"], {Code.INVALID_VALUE: help}),
        "length_allowance": params["maximum_decoding_length"],
        "length_ratio": 0,
        "keep_markup": False,
        "replace_unknown": params["replace_unknown_target"],
    }
    if (top := params["sampling_topk"]).value == 1:
        config.no_effect("params.sampling_temperature", "while `sampling_topk` is 1")
    else:
        if params["beam_width"].value > 1:
            config.no_effect("params.beam_width", "here on samples, which are drawn one by one")
        keys = {"top_k": top.value or None, "temperature": params["sampling_temperature"]}
        search["sampling"] = top.derive(keys | {"seed": config.flags.seed or 0})
    if params["decoding_noise"].value:
        search["noise"] = _noise(config)
    else:
        for key in ("decoding_subword_token", "decoding_subword_token_is_spacer"):
            config.no_effect(f"params.{key}", "without `decoding_noise`")
    return params.derive(search)


def _noise(config: RunConfig) -> Node:
    given, mark, steps = config["params.decoding_noise"], config["params.decoding_subword_token"], []
    for step in given.items:
        [(kind, arguments)] = step.value.items()
        if len(arguments.items) > len(keys := _NOISES.get(kind.lower(), ())) or not arguments.items:
            help = "write `dropout: P`, `replacement: [P, FILLER]` or `permutation: DISTANCE`"
            raise refusal(Code.INVALID_VALUE, "this is no step of noise", step.at, help)
        steps.append(step.derive(dict(zip(keys, arguments.items, strict=False))))
    noise = {"steps": steps, "seed": config.flags.seed or 0}
    if not (config["data.target_tokenization"].value or config["data.tokenization"].value):  # so it stays in pieces
        is_spacer = config["params.decoding_subword_token_is_spacer"].value
        noise["spacer" if is_spacer or (is_spacer is None and mark.value == SPACE_MARK) else "joiner"] = mark
    return given.derive(noise)


def check_n_best(config: RunConfig, severity: Severity) -> None:
    """Report an `n_best` that the beam cannot give."""
    beam, n_best, hypotheses = (
        config["params.beam_width"].value if config.writes_text and not config.is_language_model else 1,
        config["infer.n_best"],
        config["params.num_hypotheses"],
    )
    if hypotheses.value not in (None, n_best.value):
        config.no_effect("params.num_hypotheses", "on what is printed, which `infer.n_best` decides")
    if n_best.value > beam and config["params.sampling_topk"].value == 1:
        message = f"a beam of {beam} cannot give the {n_best.value} best"
        config.findings.add(severity, Code.INVALID_VALUE, message, n_best.at, "raise `params.beam_width` to match")


def search_override(config: RunConfig, details: bool) -> Override:
    """Return the override that gives a trained model the files' search."""
    search = convert_search(config)
    return (OUTPUT, "search"), native_document(search.derive(search.value | {"details": details}))


def report_other_tokenization(config: RunConfig, trained: ModelSpec) -> None:
    """Warn of a changed tokenization: upstream follows the files, but our models keep their own."""
    fields = {**trained.config["inputs"], OUTPUT: trained.config[OUTPUT]}
    paths = replace(config.paths, must_exist=False, findings=Findings())  # a model needs none of these files
    for inputter in Inputters.of(config.model).texts if config.model else ():
        given, own = setting(config, inputter, "tokenization"), fields.get(inputter.name, {}).get("tokenizer") or {}
        with suppress(RefusedError):
            asked = tokenizer_keys(given, paths)
            if given.value and any((name in asked) != bool(own.get(name)) for name in _SPLITTERS):
                message = "this tokenization has no effect: the model was trained with another, and keeps it"
                help = "give the model text in the form of its training files, or train with this tokenization"
                config.findings.add("warning", Code.NO_EFFECT, message, given.at, help)
