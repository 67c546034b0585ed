"""This script prints the lowest version that `pyproject.toml` allows of each package that users install.

torch and TensorFlow are left out: they take too long to install twice. So is transformers, which needs later versions
of the rest.
"""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [
    each
    for name, own in project["optional-dependencies"].items()
    if name not in ("dev", "pretrained", "tensorflow")
    for each in own
]
for requirement in [*project["dependencies"], *extras]:
    if not requirement.startswith("torch>="):
        print(requirement.replace(">=", "==", 1))
