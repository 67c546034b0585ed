"""These examples have faults in the use of a base model."""

from pathlib import Path

from tests.findings.actions import answer
from tests.findings.edits import swap
from tests.findings.example import Example
from tests.toys import write_lines


def counting():
    from tests.pretrained import tiny

    tiny.save("t5", Path("base"))
    write_lines(Path("in.txt"), ["count: a b"])
    return "{}\n"


def pickled():
    Path("base/model.safetensors").rename("base/pytorch_model.bin")


def saved_again():
    Path("base/pytorch_model.bin").rename("base/model.safetensors")


EXAMPLES = {
    "only a pickle": Example(
        counting, pickled, ["error unavailable-base-model base"], answer, repair=saved_again, varying=r"`\S*base`"
    ),
    "no task": Example(counting, swap("count: ", "", "in.txt"), ["warning base-model in.txt"], answer),
}
