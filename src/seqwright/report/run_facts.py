"""A run keeps what the page shows besides the log as JSON, so that the page needs neither data nor model."""

import json
from pathlib import Path
from typing import Literal, Self

from seqwright.files import read_bytes, write_atomically
from seqwright.findings import Code, Finding, Location, Severity, dotted, refusal
from seqwright.model import LayerSummary
from seqwright.outputs.plot_data import Picture
from seqwright.settings import Record

Numbers = dict[str, float | None]  # by metric


class Remark(Record):
    """A `Remark` is a finding as plain text."""

    severity: Severity
    code: str
    message: str
    place: str
    help: str | None

    @classmethod
    def of(cls, finding: Finding) -> Self:
        place = str(finding.at) if isinstance(finding.at, Location) else dotted(finding.at)
        code, message = finding.code.value, finding.message
        return cls(severity=finding.severity, code=code, message=message, place=place, help=finding.help)


class Facts(Record):
    """`Facts` are the content of `report.json`."""

    state: Literal["unfinished", "finished", "interrupted", "failed"] = "unfinished"
    examples: dict[str, int] = {}  # noqa: RUF012 (pydantic copies defaults)
    dev_digests: dict[str, str] = {}  # noqa: RUF012
    layers: tuple[LayerSummary, ...] = ()
    remarks: tuple[Remark, ...] = ()
    baselines: dict[str, Numbers] = {}  # noqa: RUF012
    final_scores: Numbers = {}  # noqa: RUF012
    sample_size: int | None = None  # if the final scores come from a part of the dev data
    sample_baselines: dict[str, Numbers] = {}  # noqa: RUF012
    model_step: int | None = None  # where the model in the pictures comes from
    model_is_mean: bool = False
    pictures: tuple[Picture, ...] = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(json.loads(read_bytes(path)))
        except ValueError:
            message = "this file is damaged, or comes from another version"
            raise refusal(Code.UNREADABLE_FILE, message, Location.of(path)) from None

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps(self.model_dump()).encode(), is_own=True, durable=False)
