"""The catalog says what each code means. `seqwright explain` and the manual both show the texts in this folder.

A file is a title and then its entries. An entry is `## CODE (SEVERITIES)`, a line with the meaning, and the details:
paragraphs, and repairs as `diff` blocks.
"""

import functools
import re
from dataclasses import dataclass
from importlib.resources import files

from seqwright.findings.codes import OVERRULABLE_ERRORS, Code

_FILES = ("files", "settings", "shapes", "modules", "base_models", "data", "runs")
_ENTRY = re.compile(r"^## (\S+) \((.+)\)\n(.+)\n", re.MULTILINE)


@dataclass(frozen=True)
class Explanation:
    """An `Explanation` is the catalog's text on one code."""

    code: Code
    severities: tuple[str, ...]
    meaning: str
    details: str  # Markdown

    @property
    def paragraphs(self) -> list[str]:
        """These are the details, and then whether the finding can be overruled."""
        allow = f"`--allow {self.code}`"
        if self.code in OVERRULABLE_ERRORS:
            overruling = [f"If you know better, {allow} lowers it to a note, and the run goes on."]
        elif "warning" in self.severities:
            overruling = [
                f"{allow} lowers the warning to a note{', but not the error' * ('error' in self.severities)}."
            ]
        else:
            overruling = ["It cannot be overruled."] if "error" in self.severities else []
        return [*self.details.split("\n\n"), *overruling]


@functools.cache
def sections() -> dict[str, list[Explanation]]:
    """Return the explanations by the title of their section."""
    found = {}
    for name in _FILES:
        title, *parts = _ENTRY.split(files(__name__).joinpath(f"{name}.md").read_text(encoding="utf-8"))
        found[title.strip("# \n")] = [
            Explanation(Code(code), tuple(severities.split(", ")), meaning, details.strip())
            for code, severities, meaning, details in zip(*[iter(parts)] * 4, strict=True)
        ]
    return found


def entry(code: Code) -> Explanation:
    return next(each for entries in sections().values() for each in entries if each.code == code)
