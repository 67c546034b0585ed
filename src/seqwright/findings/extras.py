"""This module refuses a feature whose optional packages are missing."""

from importlib.util import find_spec

from seqwright.findings.codes import Code
from seqwright.findings.collector import refusal
from seqwright.findings.wording import listed


def require_extra(extra: str, feature: str, *packages: str) -> None:
    """Refuse `feature` unless its `packages`, which the `extra` installs, can be imported."""
    if missing := [name for name in packages if find_spec(name) is None]:
        message = f"{feature} needs {listed(missing)}, which this Python lacks"
        raise refusal(Code.MISSING_PACKAGE, message, help=f"run `pip install 'seqwright[{extra}]'`")
