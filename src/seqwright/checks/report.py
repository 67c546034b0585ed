"""This module holds the report that `check` returns."""

from dataclasses import asdict, dataclass, field
from typing import Any

from seqwright.checks.dry_run import RunEstimate
from seqwright.data import Split
from seqwright.findings import Code, Finding, overruled
from seqwright.model import LayerSummary
from seqwright.model.streaming import Latency
from seqwright.settings import Origins
from seqwright.training import Plan


@dataclass
class Report:
    """A `Report` holds what `check` found. It is filled in as far as the stages came."""

    findings: list[Finding] = field(default_factory=list)
    layers: list[LayerSummary] = field(default_factory=list)
    forecast: RunEstimate | None = None
    latency: Latency | None = None
    left_out: Split | None = field(default=None, repr=False)  # by `data.clean`
    plan: Plan | None = field(default=None, repr=False)
    origins: Origins | None = field(default=None, repr=False)
    written_origins: Origins | None = field(default=None, repr=False)  # before `.arch` files were expanded
    allowed: set[Code] = field(default_factory=set, repr=False)

    @property
    def ok(self) -> bool:
        """This tells whether the run can start. Warnings do not stop it."""
        return all(finding.severity != "error" for finding in self.findings)

    @property
    def parameters(self) -> int | None:
        """This is the number of parameters, or None if the stages ended before they were counted."""
        return sum(layer.parameters for layer in self.layers) if self.layers else None

    def located(self, finding: Finding) -> Finding:
        """Return a finding at its place in the user's files, lowered if its code is allowed."""
        return overruled(self.origins.locate(finding) if self.origins else finding, self.allowed)

    def to_json(self) -> dict[str, Any]:
        """Return what `check --json` prints."""
        return {
            "ok": self.ok,
            "parameters": self.parameters,
            "layers": [asdict(layer) for layer in self.layers],
            "latency": self.latency and self.latency.to_json(),
            "findings": [finding.to_json() for finding in self.findings],
            "forecast": self.forecast and asdict(self.forecast),
        }
