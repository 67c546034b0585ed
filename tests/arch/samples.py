"""Small files that hold every token between them. `;` stands for a line end."""

from pathlib import Path

from seqwright.arch import compile_arch
from seqwright.findings import Findings
from seqwright.layers import Shape

FEATURES, LABELS = 6, 5

SAMPLES = {
    "convolutions": "V -1 1 NFEAT 0; C NFEAT 8 4 1 -1; R; C1 8 8 3 2 1 2; ELU; C2 8 NLABEL 3 1 1 1 -1 -1; RO 2 0 3 1",
    "asymmetric": (
        "V -1 1 NFEAT 0; AC NFEAT 8 5 1 -1 0; T; AC 8 8 4 1 -1; AC 8 8 7 1 -1 0.25 2; AC 8 8 4 1 -1 0;"
        "AC 8 NLABEL 3 2 0 0; RO 2 0 3 1"
    ),
    "gated": "V -1 1 NFEAT 0; WN 3 C NFEAT 16 3 1 -1; GLU 2; DO 0.1; RO 2 0 3 1; WN 0 L 8 16 0; GLU 0; L 8 NLABEL",
    "activations": (
        "SAUG 80 2 1 3 1.0 1; PC f16; RO 1 0 3 2; L NFEAT 8; PR 4 0.1; SH; SH 2.0; HT; PR; L 8 8; R6;"
        "PD 0.5 1 1; L 10 NLABEL; LSM 0"
    ),
    "logarithm": "RO 1 0 3 2; L NFEAT 1; T; PD 2.0 1 1; A 3 1 1 1; LG; L 1 NLABEL",
    "planes": (
        "C2 1 4 3 3 1 2 -1 -1; BN 4 2; R; M 2 2 1 1 1 1; C2 4 4 2 2 1 1 0 0 2 1; GLU 2; A 3 2 2 1 1 0; PD 0 1 2 1 0;"
        "LN 0 1; RO 2 1 0 3; L 2 3; LSM 1; V 9 -1 1 0; RO 0 1 3 2; L 9 NLABEL"
    ),
    "pooling": "V -1 1 NFEAT 0; C NFEAT NLABEL 1 1; M 1 1 2 1; A 4 1 1 1 -1; M 3 1 1 1 -1; LN 0 1 2; RO 2 0 3 1",
    "tds": (
        "V -1 NFEAT 1 0; PD 0 2 1; C2 1 2 3 1 2 1; TDS 2 3 6 0.1; LN 1 2; TDS 2 4 6 0.1 7 1 0; V 0 12 1 0; RO 1 0 3 2;"
        "L 12 NLABEL"
    ),
    "recurrent": "RO 1 3 0 2; LSTM NFEAT 4 2 1 0.1; GRU 8 8; RNN 8 8 1 1; RO 0 2 1; L 16 NLABEL",
    "transformer": (
        "RO 1 0 3 2; POSEMB NFEAT 40 0.1; TR NFEAT 8 2 3 0.1 0.1; SINPOSEMB NFEAT 2.0; TR NFEAT 8 4 50 0.1 0.0 1 1;"
        "TR NFEAT 8 1 0 0.0; L NFEAT NLABEL"
    ),
    "conformer": "RO 1 0 3 2; CFR NFEAT 8 2 3 3 0.1 0.1; CFR NFEAT 8 1 0 5 0.0; L NFEAT NLABEL",
    "residual": (
        "V -1 1 NFEAT 0; RES 2 1 2; C NFEAT NFEAT 3 1 -1; T; SKIP 0 3 0.7; RES 2 1 1; C NFEAT NLABEL 3 2 1; T;"
        "SKIPL 0 3 1; C NFEAT NLABEL 1 2; RES 1 0 2; T; RO 2 0 3 1"
    ),
    "skips": (
        "V -1 1 NFEAT 0; RES 5 4 2; C NFEAT NFEAT 3 1 -1; T; RO 2 0 3 1; L NFEAT NFEAT; RO 1 3 0 2; SKIP 0 3 0.5;"
        "SKIP 3 5; SKIP 0 6; SKIPL 3 6 2 0.3; L NFEAT NFEAT; RO 1 3 0 2; RO 2 0 3 1; L NFEAT NLABEL"
    ),
}


def write(folder: Path, text: str) -> Path:
    path = folder / "network.arch"
    path.write_text("".join(f"{line.strip()}\n" for line in text.split(";")))
    return path


def compiled(folder, text, features=FEATURES, labels=LABELS):
    return compile_arch(write(folder, text), Shape((features,)), labels, "CTC", Findings())
