import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from seqwright import ops

SCRIPT = """
import logging, sys, torch
from seqwright.ops.dropout import dropout

assert "numba" not in sys.modules
logging.basicConfig(format="%(message)s", stream=sys.stdout)
logging.getLogger("seqwright").setLevel(logging.INFO)
torch.set_num_threads(3)
assert 0 < dropout(torch.ones(2**21), 0.5, True).mean() < 2
assert torch.get_num_threads() == 3
"""
ANNOUNCEMENT = "compiling the kernel for dropout (first use only)\n"


@pytest.fixture
def install(tmp_path):
    """A copy of `ops` in which no cache can be made: a file holds each such name, which stops even root."""
    package = tmp_path / "site" / "seqwright"
    shutil.copytree(Path(ops.__file__).parent, package / "ops", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    return package


def output_of(install, home):
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(install.parent), "HOME": str(home), "XDG_CACHE_HOME": str(home)}
    return subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)


def test_a_read_only_install_compiles_once_and_again_after_an_upgrade(install, tmp_path):
    assert output_of(install, tmp_path / "home") == ANNOUNCEMENT
    assert output_of(install, tmp_path / "home") == ""
    with (install / "ops/cpu_kernels/simd.py").open("a") as neighbour:
        neighbour.write("\n")
    assert output_of(install, tmp_path / "home") == ANNOUNCEMENT


def test_kernels_work_with_nowhere_to_cache(install, tmp_path):
    (tmp_path / "home").touch()
    assert output_of(install, tmp_path / "home") == ANNOUNCEMENT
