"""Other packages know outputs and inputs by their capabilities."""

import re
from pathlib import Path

import seqwright

CONCRETE = re.compile(
    r"seqwright\.(outputs\.(classes|forecast|regression|text|transcript|values|written)|inputs\.(audio|series|text))\b"
)


def test_no_other_package_imports_a_type_of_input_or_output():
    root = Path(seqwright.__file__).parent
    others = [path for path in root.rglob("*.py") if path.relative_to(root).parts[0] not in ("inputs", "outputs")]
    assert others
    assert [path.name for path in others if CONCRETE.search(path.read_text("utf-8"))] == []
