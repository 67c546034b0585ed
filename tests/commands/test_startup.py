"""A command imports only what it needs."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.training.runs import RUN, train

# Each takes from a twentieth of a second to several seconds.
SLOW = {
    "av",
    "ctranslate2",
    "fastapi",
    "ftfy",
    "google.protobuf.descriptor_pb2",
    "lxml",
    "numba.np.arraymath",  # the compiler, which a kernel from the cache does without
    "onnx",
    "py3langid",
    "sacrebleu",
    "sympy",
    "tensorboard",
    "torch._dynamo",
    "torch.onnx",
    "transformers",
}
FOR_TRAINING = {"jinja2", "seqwright.checks", "seqwright.compat", "seqwright.export", "seqwright.training"}
SCRIPT = """
import gc, sys
from seqwright.cli import main
assert main(sys.argv[1:]) == 0 and gc.isenabled()
print(*sys.modules, file=sys.stderr)
"""


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [(["predict", RUN, "train.csv"], SLOW | FOR_TRAINING), (["check", "run.yaml"], SLOW)],
    ids=["predict", "check the second time"],
)
def test_a_command_on_a_table_imports_nothing_slow(tracks, arguments, unneeded):
    config = Path("run.yaml")
    config.write_text(config.read_text().replace("- relu", "- lstm: 8"))
    train()
    result = subprocess.run([sys.executable, "-c", SCRIPT, *arguments], capture_output=True, text=True, check=True)
    assert "numba" in (imported := set(result.stderr.split())) and not imported & unneeded
