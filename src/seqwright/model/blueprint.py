"""All of a model but its weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from seqwright.data import OUTPUT
from seqwright.findings import Code, Findings, listed, refusal
from seqwright.model.architecture import Architecture, States
from seqwright.settings import Document, read_assignment, validate


@dataclass(frozen=True)
class Blueprint:
    architecture: Architecture  # complete
    states: States
    config: Mapping[str, Any]  # the whole config of its run, as JSON

    def overridden(self, assignment: str) -> Self:
        """With a setting changed as by `--set`. Only those of use in prediction can change once a model is trained."""
        findings, adjustable = Findings(), self.architecture.output.prediction_keys
        key, value = read_assignment(assignment, findings)
        findings.raise_errors()
        if len(key) < 3 or key[0] != OUTPUT or key[1] not in adjustable:
            help = f"only keys under {listed(f'output.{name}' for name in adjustable)} can" if adjustable else None
            at = value.origins.written[()].location
            raise refusal(Code.INVALID_VALUE, "this setting cannot change in a trained model", at, help)
        document = Document.from_python({name: self.config[name] for name in Architecture.model_fields})
        architecture = validate(Architecture, document.overridden(key, value), check_paths=False)
        return type(self)(architecture, self.states, {**self.config, **architecture.model_dump(mode="json")})

    @property
    def group_by(self) -> str | None:
        name: str | None = self.config["data"]["group_by"]
        return name
