import json
from dataclasses import dataclass

import pytest


@dataclass
class Checked:
    findings: list[dict]

    def of(self, *severities):
        """Return the findings of these severities, each as `severity code file:line`."""
        return [
            f"{each['severity']} {each['code']} {each['file']}:{each['line']}".removesuffix(":None")
            for each in self.findings
            if each["severity"] in severities
        ]

    @property
    def faults(self):
        return self.of("error", "warning")

    @property
    def notes(self):
        return self.of("note")

    @property
    def said(self):
        return "\n".join(f"{each['message']}\n{each['help']}" for each in self.findings)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(here):
    pass


@pytest.fixture
def check(cli):
    """Run `seqwright check` on the arguments that a set-up gives."""

    def run(arguments, *more):
        status, out, _ = cli("check", *arguments, *more, "--json")
        report = json.loads(out)
        assert status == (0 if report["ok"] else 1)
        return Checked(report["findings"])

    return run
