"""This module refuses a feature whose optional packages are missing, with a command that installs them."""

import sys
from importlib.metadata import requires
from importlib.util import find_spec

from seqwright.findings.codes import Code
from seqwright.findings.collector import RefusedError, refusal
from seqwright.findings.wording import listed, quoted


def require_extra(extra: str, feature: str, *packages: str) -> None:
    """Refuse `feature` unless its `packages`, which the `extra` installs, can be imported."""
    if missing := [name for name in packages if find_spec(name) is None]:
        message = f"{feature} needs {listed(missing)}, which this Python lacks"
        raise refusal(Code.MISSING_PACKAGE, message, help=_how_to_install(extra))


def broken_install(error: ImportError) -> RefusedError:
    """Return the refusal for a package that is there but fails to load, which is no fault of the file being read."""
    first_line = str(error).partition("\n")[0]
    message = f"a package cannot be imported: {quoted(first_line, 200)}"
    return refusal(Code.MISSING_PACKAGE, message, help="`pip check` names the packages whose versions do not agree")


def _how_to_install(extra: str) -> str:
    """Name the extra's own packages, as no index has seqwright, and this very Python, which may not be on the path."""
    from packaging.requirements import Requirement  # slow to import, for commands that should answer at once

    declared = [each for each in map(Requirement, requires("seqwright") or ()) if f'"{extra}"' in str(each.marker)]
    usable = [each for each in declared if each.marker and each.marker.evaluate({"extra": extra})]
    if not usable:
        return f"use an older Python: {listed(each.name for each in declared)} cannot be installed in this one"
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    specifiers = " ".join(f'"{each.name}{each.specifier}"' for each in usable)
    return f"run `{python} -m pip install {specifiers}`"
