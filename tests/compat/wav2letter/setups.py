"""These functions write flags files from text, and load them."""

from pathlib import Path

from seqwright.compat.wav2letter.decode_config import convert_search_alone
from seqwright.compat.wav2letter.flag_values import Flags
from seqwright.compat.wav2letter.gflags_parser import parse_arguments, read_flags
from seqwright.compat.wav2letter.train_config import convert_training
from seqwright.findings import Findings, Location

# A run about which there is nothing to say. The lines that a test adds start at `FIRST`.
BASE = "--train=train.lst\n--valid=dev.lst\n--arch=net.arch\n--criterion=ctc\n--features_type=mfsc\n--iter=5000\n"
FIRST = 7


def flags_of(text, arguments, findings):
    Path("run.cfg").write_bytes(text if isinstance(text, bytes) else text.encode())
    written, _ = parse_arguments(["--flagsfile=run.cfg", *arguments])
    return Flags(read_flags(written, findings), Location("run.cfg"), findings)


def load(text, *arguments, decode=False, must_exist=False):
    """Return the native document, or None if the flags are refused, and the findings."""
    findings, document = Findings(), None
    with findings.scope():
        flags = flags_of(text, arguments, findings)
        document = convert_search_alone(flags) if decode else convert_training(flags, must_exist)
    return document, list(findings)


def values(text, *arguments, decode=False):
    document, findings = load(text, *arguments, decode=decode)
    assert document, findings
    return document.values


def brief(findings):
    return [(finding.severity, finding.code.value, finding.line) for finding in findings]


def without(text, *names):
    return "".join(line for line in text.splitlines(keepends=True) if line[2:].partition("=")[0] not in names)
