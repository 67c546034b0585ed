"""wav2letter's own files, and five versions of one user's."""

import csv
import shutil

import pytest
import torch

from seqwright.arch import compile_arch, is_arch
from seqwright.checks.arch_files import check_arch
from seqwright.checks.fixes import Fixer
from seqwright.data import Sequences
from seqwright.findings import Findings
from seqwright.layers import Shape, build_chain


def public_files(shared, *kinds):
    folder = shared / "formats" / "arch"
    with (folder / "index.tsv").open() as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["kind"] in kinds]
    assert rows
    return [(folder / row["file"], int(row["NFEAT"]), int(row["NLABEL"]), row) for row in rows]


def test_every_acoustic_model_has_its_parameters_and_runs(shared):
    for path, features, labels, row in public_files(shared, "am", "seq2seq-encoder", "unit-test"):
        report = check_arch(path, features, labels, ())
        assert is_arch(path) and report.parameters == int(row["computed_params"]), path
        assert all(finding.severity == "note" for finding in report.findings), path
        if row["kind"] == "unit-test":
            continue  # its GRU would go step by step on the meta device
        layers = compile_arch(path, Shape((features,)), labels, "CTC", Findings()).layers
        with torch.device("meta"), torch.no_grad():
            batch = Sequences(torch.empty(4, 1000, features), torch.full((4,), 1000))
            result = build_chain(layers, Shape((features,))).eval()(batch).values
        assert "{2}x{1}x{0}x1".format(*result.shape) == row["computed_output"], path


def test_language_models_are_refused_by_name(shared):
    for path, features, labels, _ in public_files(shared, "lm"):
        [finding] = check_arch(path, features, labels, ()).findings
        assert finding.code == "not-supported" and "`E`" in finding.message


def test_no_other_format_is_taken_for_an_arch_file(shared):
    others = [*(shared / "formats" / "flags").iterdir(), *(shared / "cases").glob("[de]-*")]
    assert others and not any(map(is_arch, others))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a1-dilation-zero", [("invalid-value", 2), ("axis-layout", 24)]),
        ("a2-causal", [("different-behaviour", 2), ("axis-layout", 24)]),
        ("a3-no-reorder", [("axis-layout", 24)]),
        ("a4-batch-in-time", [("axis-layout", 1), ("axis-layout", 24)]),
        ("a5-works", []),
    ],
)
def test_each_version_gets_its_causes_and_passes_once_fixed(shared, tmp_path, name, expected):
    path = tmp_path / "network.arch"
    shutil.copyfile(shared / "cases" / f"{name}.arch", path)
    findings = check_arch(path, 1, 30, ()).findings
    assert [(finding.code, finding.line) for finding in findings] == expected
    Fixer().apply(findings)
    report = check_arch(path, 1, 30, ())
    assert report.ok and report.parameters == 26_191_280
    assert (report.layers[-1].stride, report.layers[-1].receptive_field) == (320, 31_130)
