"""This script prints the lowest version that `pyproject.toml` allows of each package that users install.

torch is left out: it takes too long to install twice.
"""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [each for name, own in project["optional-dependencies"].items() if name != "dev" for each in own]
for requirement in [*project["dependencies"], *extras]:
    if not requirement.startswith("torch>="):
        print(requirement.replace(">=", "==", 1))
