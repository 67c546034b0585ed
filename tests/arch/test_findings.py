"""Each fault gets one finding at its line, and a fix leaves a file that passes."""

import pytest

from seqwright.arch import compile_arch, is_arch
from seqwright.checks.arch_files import check_arch
from seqwright.checks.fixes import Fixer
from seqwright.findings import Findings, RefusedError, render
from seqwright.layers import Shape, chain_shapes
from tests.arch.samples import FEATURES, LABELS, write
from tests.layers.cases import parse

OPEN, CLOSE = "V -1 1 NFEAT 0; C NFEAT 8 3 1 -1", "RO 2 0 3 1; L 8 NLABEL"


def middle(lines):
    """`lines` start at line 3, and get (time, 1, 8, batch)."""
    return f"{OPEN}; {lines}; {CLOSE}"


def check(path, features=FEATURES, labels=LABELS):
    return check_arch(path, features, labels, ())


def brief(findings):
    return "; ".join(f"{finding.severity} {finding.code} {finding.line}" for finding in findings)


MENDED = [
    (middle("C 8 8 3 1 -1 0; R; C 8 8 3 1 -1 0"), "error invalid-value 3", middle("C 8 8 3 1 -1 1; R; C 8 8 3 1 -1 1")),
    (middle("c 8 8 1 1; r"), "error malformed-line 3", middle("C 8 8 1 1; R")),
    (middle("ReLU"), "error malformed-line 3", middle("R")),
    ("RO 1 0 3 2; L nfeat nlabel", "error malformed-line 2", "RO 1 0 3 2; L NFEAT NLABEL"),
    (middle("WN 2 C 8 8 1 1"), "error invalid-value 3", middle("WN 3 C 8 8 1 1")),
    (middle("WN 0 C 8 8 1 1"), "warning different-behaviour 3", middle("WN 3 C 8 8 1 1")),
    (middle("LN 3; LN 3"), "note different-behaviour 3", middle("LN 0 1 2; LN 0 1 2")),
    (f"V -1 NFEAT 1 0; C NFEAT 8 3 1 -1; {CLOSE}", "error axis-layout 1", f"{OPEN}; {CLOSE}"),
    (f"V -1 NFEAT 0 1; C NFEAT 8 3 1 -1; {CLOSE}", "error axis-layout 1", f"{OPEN}; {CLOSE}"),
    (f"V -1 1 40 0; C NFEAT 8 3 1 -1; {CLOSE}", "error size-mismatch 1", f"{OPEN}; {CLOSE}"),
    (f"V -1 1 NFEAT 4; C NFEAT 8 3 1 -1; {CLOSE}", "error axis-layout 1", f"{OPEN}; {CLOSE}"),
    (f"C NFEAT 8 3 1 -1; {CLOSE}", "error axis-layout 1", f"RO 0 2 1 3; C NFEAT 8 3 1 -1; {CLOSE}"),
    ("C NFEAT NLABEL 1 1", "error axis-layout 1; error axis-layout 1", "RO 0 2 1 3; C NFEAT NLABEL 1 1; RO 2 0 3 1"),
    (f"{OPEN}; L 8 NLABEL", "error axis-layout 3", f"{OPEN}; {CLOSE}"),
    (f"{OPEN}; C 8 NLABEL 1 1", "error axis-layout 3", f"{OPEN}; C 8 NLABEL 1 1; RO 2 0 3 1"),
    (
        f"{OPEN}; RO 2 3 0 1; R; TR 8 8 2 0 0; L 8 NLABEL",
        "error axis-layout 3",
        f"{OPEN}; RO 2 0 3 1; R; TR 8 8 2 0 0; L 8 NLABEL",
    ),
    (
        f"{OPEN}; RO 2 0 3 1; GRU 8 NLABEL",
        "error axis-layout 3; error axis-layout 4",
        f"{OPEN}; RO 2 3 0 1; GRU 8 NLABEL; RO 0 2 1 3",
    ),
]

REPORTED = [
    (middle("C 9 8 1 1"), "error size-mismatch 3"),
    (middle("C 8 9 1 1; C 8 8 1 1; C 7 8 1 1"), "error size-mismatch 4; error size-mismatch 5"),
    (middle("C 8 8 3"), "error malformed-line 3"),
    (middle("C 8 8 3; C 8 8 1 1; C 9 8 1 1"), "error malformed-line 3; error size-mismatch 5"),
    (
        middle("C 8 8 0 1; DO 1.5; R 1; C 9 8 1 1"),
        "error invalid-value 3; error invalid-value 4; error malformed-line 5; error size-mismatch 6",
    ),
    (middle("C 8 8 3 1 0.5"), "warning invalid-value 3"),
    (middle("C 8 8 3 1 -1 0.5"), "error invalid-value 3"),
    (middle("C 8 8 3.0 1; DO 1e-1"), ""),
    (middle("DO 0,5"), "warning invalid-value 3"),
    (middle("C 8 NFEAT*2 1 1; C NFEAT 8 1 1"), "warning invalid-value 3"),
    (middle("C 8 eight 1 1"), "error invalid-value 3"),
    (middle("AC 8 8 3 1 2"), "error invalid-value 3"),
    (middle("AC 8 8 4 2 -1 0; AC 8 8 3 1 -1 0; AC 8 8 4 2 -1"), "note different-behaviour 3"),
    (middle("R # why; R#"), "note different-behaviour 3"),
    (f"{OPEN}; {CLOSE} false", "warning invalid-value 4"),
    (middle("PC f16"), "note no-effect 3"),
    (middle("PC half"), "error invalid-value 3"),
    (middle("XYZ 1 2"), "error malformed-line 3"),
    (middle("SL2P 1"), "error not-supported 3"),
    (middle("WN 3 R"), "error invalid-value 3"),
    (middle("WN C 8 8 1 1"), "error malformed-line 3"),
    (middle("GLU 0"), "error axis-layout 3"),
    (middle("GLU 1"), "error size-mismatch 3"),
    (middle("LSM 0"), "error axis-layout 3"),
    (middle("LN 2 3"), "error axis-layout 3"),
    (middle("LN 1"), "error size-mismatch 3"),
    (middle("BN 9 2"), "error size-mismatch 3"),
    (middle("PR 8"), "error size-mismatch 3"),
    (middle("M 2 1 2 1 2"), "error invalid-value 3"),
    (middle("M 2 2 2 2"), "error size-mismatch 3"),
    (middle("PD 0 1 1 1"), "error malformed-line 3"),
    (middle("PD 0 0 0 0 0 0 0 1 1"), "error axis-layout 3"),
    (middle("SAUG 80 2 1 3 1.0 1"), "error axis-layout 3"),
    (middle("V -1 -1 8 0"), "error invalid-value 3"),
    (middle("V -1 2 8 0"), "error size-mismatch 3"),
    (middle("V 8 -1 1 0"), "error axis-layout 3"),
    (middle("RO 0 1 2 2"), "error invalid-value 3"),
    (middle("TDS 8 4 1"), "error length-mismatch 3"),
    (middle("TDS 8 3 1 0 0 3"), "error invalid-value 3"),
    (middle("TDS 8 3 2; TDS 8 3 1"), "error size-mismatch 3"),
    (middle("RES 2 1 1; C 8 8 4 1 -1; R; SKIP 0 3"), "error length-mismatch 6"),
    (middle("RES 2 1 1; C 8 8 0 1 1; R; SKIP 0 3"), "error invalid-value 4"),
    (middle("RES 2 1 3; C 8 9 1 1; R; SKIP 0 3"), "error size-mismatch 6"),
    (middle("RES 2 1 3; C 7 8 1 1; R; SKIP 0 3"), "error size-mismatch 4"),
    (middle("RES 1 1 1; R; R; SKIP 0 3"), "error malformed-line 3"),
    (middle("RES 3 1 1; R; R; SKIP 0 3; RES 1 0 1; R"), "error malformed-line 3"),
    (middle("RES 2 1; R; R; SKIP 0 3"), "error malformed-line 3"),
    (middle("RES 2 1 1; R; R; SKIP 1 2"), "error invalid-value 6"),
    (middle("RES 2 1 1; R; R; SKIP 0 4"), "warning no-effect 6"),
    (middle("RES 2 2 1; R; R; SKIP 0 3; SKIP 0 3"), "error invalid-value 7"),
    (middle("RES 2 2 1; R; R; SKIP 0 3 0.5; SKIP 1 3 0.5"), "error invalid-value 7"),
    (middle("RES 2 1 1; R; R; SKIPL 0 3 9; R"), "error malformed-line 6"),
    (middle("SKIP 0 2"), "error malformed-line 3"),
    (middle("RES 1 0 1000000; R"), "error not-supported 3"),
    (middle("C 8 1000000 1 1; C2 1000000 8 1000000 1 1 1"), "error invalid-value 4"),
    (middle("M 1 1 1000000 1; M 1 1 1000000 1; M 1 1 2 1"), "error invalid-value 4"),
    (middle("C 8 99999999999999999999 1 1"), "error invalid-value 3"),
    (f"{OPEN}; RO 2 0 3 1; TR 9 8 2 0 0; TR 9 8 2 0 0; L 9 NLABEL", "error size-mismatch 4"),
    (f"{OPEN}; RO 2 0 3 1; CFR 8 8 2 0 4 0; L 8 NLABEL", "error length-mismatch 4"),
    (f"{OPEN}; RO 2 0 3 1; M 1 1 1 1; RO 0 2 1; M 2 2 1 1", "error axis-layout 6"),
    ("C2 1 NLABEL 1 1 1 1; RO 2 0 3 1", "error axis-layout 2"),
    ("SAUG 80 27 2 100 1.0 2; RO 1 0 3 2; L NFEAT NLABEL", "error size-mismatch 1"),
    ("V -1 0 1 1; E 8 NLABEL; L 8 NLABEL", "error not-supported 2"),
    ("V -1 0 1 1; ADAPTIVEE 8 10,20", "error not-supported 2"),
    (f"{OPEN}; RO 2 3 0 1; GRU 8 NLABEL 1 0 0.2; RO 0 2 1 3", "note no-effect 4"),
    ("# nothing", "error malformed-line None"),
    (f"{OPEN}; {CLOSE}; L NLABEL 9; R", "error size-mismatch 5"),
    (f"{OPEN}; RO 2 0 3 1", "note size-mismatch 2"),
]


@pytest.mark.parametrize(("text", "expected", "mended"), MENDED)
def test_a_certain_fix_mends_every_line_in_one_pass(tmp_path, text, expected, mended):
    report = check(path := write(tmp_path, text))
    assert brief(report.findings) == expected
    Fixer().apply(report.findings)
    assert path.read_text() == mended.replace("; ", "\n") + "\n"
    assert check(path).findings == []


@pytest.mark.parametrize(("text", "expected"), REPORTED)
def test_each_cause_gets_one_finding_with_help(tmp_path, text, expected):
    findings = check(write(tmp_path, text)).findings
    assert brief(findings) == expected
    assert all(finding.help and not finding.fix for finding in findings)


def test_how_a_missing_reorder_reads(here):
    [finding] = check(write(here, f"{OPEN}; AC 8 NLABEL 1 1 -1 0.5 1")).findings
    assert render(finding).plain == (
        "error[axis-layout]: the network ends as (time, 1, labels, batch), but CTC reads (labels, time, batch)\n"
        "  --> network.arch:3\n"
        "3 | AC 8 NLABEL 1 1 -1 0.5 1\n"
        "  | ^^^^^^^^^^^^^^^^^^^^^^^^\n"
        "help: add `RO 2 0 3 1` as the last line (`seqwright check --fix` does it)"
    )


def test_a_fix_keeps_windows_line_ends_and_needs_no_last_one(tmp_path):
    path = tmp_path / "network.arch"
    path.write_bytes(b"\xef\xbb\xbfv -1 1 NFEAT 0\r\n\r\n\tC NFEAT NLABEL 1 1 0 0 # last")
    Fixer().apply(check(path).findings)
    assert path.read_bytes() == b"\xef\xbb\xbfV -1 1 NFEAT 0\r\n\r\n\tC NFEAT NLABEL 1 1 0 1 # last\r\nRO 2 0 3 1"


def test_of_two_fixes_that_overlap_one_waits(tmp_path):
    path = write(tmp_path, f"V -1 nfeat 0 1; C NFEAT 8 3 1 -1; {CLOSE}")
    for _ in range(2):
        Fixer().apply(check(path).findings)
    assert check(path).findings == []


@pytest.mark.parametrize(
    ("text", "expected", "uses_labels"),
    [
        (f"{OPEN}; {CLOSE}", "", True),
        (f"{OPEN}; {CLOSE}; L NLABEL 9", "", False),
        (f"{OPEN}; RO 2 0 3 1", "", False),
        (f"{OPEN}; {CLOSE}; L 5 5", "", True),
        (f"{OPEN}; {CLOSE}; V 5 0 0 1", "", True),
        (f"{OPEN}; RO 2 0 3 1; L 8 5; RES 1 1 1; L 5 NLABEL; SKIP 0 2", "", True),
        (f"{OPEN}; C 9 NLABEL 1 1", "error size-mismatch 3; error axis-layout 3", None),
    ],
)
def test_before_the_labels_are_known_only_sure_faults_are_reported(tmp_path, text, expected, uses_labels):
    path, findings, start = write(tmp_path, text), Findings(), Shape((FEATURES,))
    for labels in (None, LABELS):
        with findings.scope():
            result = compile_arch(path, start, labels, "ASG", findings)
            chain_shapes(result.layers, start)
            assert result.uses_labels == uses_labels
        assert brief(findings) == expected  # the second call repeats nothing


@pytest.mark.parametrize(
    ("text", "features", "labels", "expected"),
    [
        (middle("DO 2"), None, None, "error missing-key 5; error missing-key 1; error invalid-value 3"),
        (middle("C 9 8 1 1"), FEATURES, None, "error missing-key 5; error size-mismatch 3"),
        ("V -1 1 4 0; C 4 8 1 1; RO 2 0 3 1", None, None, ""),
        ("RO 1 0 3 2; L 4 8", None, None, "error missing-key None"),
        (middle("R"), 0, LABELS, "error invalid-value None"),
    ],
)
def test_a_bare_file_needs_only_the_numbers_that_it_uses(tmp_path, text, features, labels, expected):
    assert brief(check(write(tmp_path, text), features, labels).findings) == expected


def test_a_file_cannot_lie_inside_another_layer(tmp_path):
    layers = parse([{"residual": [{"arch": write(tmp_path, "R")}]}])
    with pytest.raises(RefusedError) as refused:
        chain_shapes(layers, Shape((FEATURES,)))
    assert [(each.code, each.at) for each in refused.value.findings] == [
        ("not-supported", (0, "residual", "layers", 0, "arch"))
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"# a network\nV -1 1 NFEAT 0\nR\n", True),
        (b"v -1 1 nfeat 0 # note: raw\nConvv 1 2\nr\n", True),
        ("V -1 1 NFEAT 0\r\nR\r\n".encode("utf-16"), True),
        (b"inputs:\n  a: {type: audio}\nL : 3\n", False),
        (b"--arch=network.arch\n--lr=0.1\n", False),
        (b"a\nc\ne\nl\nm\nr\nt\n", False),
        (b"", False),
        (bytes(range(256)), False),
    ],
)
def test_a_file_is_told_by_its_content(tmp_path, content, expected):
    (tmp_path / "file").write_bytes(content)
    assert is_arch(tmp_path / "file") == expected
    assert not is_arch(tmp_path) and not is_arch(tmp_path / "missing")
