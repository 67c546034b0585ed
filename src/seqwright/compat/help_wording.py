"""This module words a native finding's help in the terms of the tool whose file the user edits."""

from collections.abc import Mapping
from dataclasses import dataclass

from seqwright.findings import Code, Finding
from seqwright.settings.document import Origin


@dataclass(frozen=True)
class RewordedOrigin(Origin):
    """A `RewordedOrigin` has help of its own for some codes. In it, `{help}` stands for the native help."""

    helps: Mapping[Code, str]

    def help(self, finding: Finding) -> str | None:
        if finding.code not in self.helps:
            return finding.help
        return self.helps[finding.code].replace("{help}", finding.help or "")
