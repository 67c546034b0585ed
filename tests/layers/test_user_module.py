"""Probing the user's own module: its shape rule, and the findings on its mistakes."""

import inspect
import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from seqwright.findings import Findings
from seqwright.layers import Shape, build_chain, chain_shapes, complete_chain
from tests.layers import networks
from tests.layers.cases import WIDTH, parse, random_batch

START = Shape((WIDTH,))


def findings_on(module, lengths=(9, 30)):
    findings, [layer] = Findings(), parse([module])
    with findings.scope():
        layer.completed(START).check(START, np.array(lengths), findings)
    return list(findings)


@pytest.mark.parametrize("module", [networks.Strided, networks.Packed, networks.Attending, networks.Normed])
def test_a_correct_module_gets_no_finding(module):
    assert findings_on(module) == []


@pytest.mark.parametrize("positions", [30, 100, 512])
def test_a_longest_length_is_not_taken_for_the_only_one(positions):
    assert findings_on(partial(networks.Positioned, positions=positions)) == []


@pytest.mark.parametrize(
    ("module", "code", "words"),
    [
        (networks.BakedBatch, "module-failed", "it works at a batch size of 32 only"),
        (networks.Squeezing, "module-failed", "other batch sizes work"),
        (networks.WrongPermute, "module-failed", "fails on values of (3, 60, 6): RuntimeError: permute"),
        (networks.WrongWidth, "module-failed", "cannot be multiplied"),
        (networks.ChannelsFirst, "module-failed", "the last axis"),
        (networks.StaleLengths, "module-failed", "turns 60 steps into 29, but returns the length 60"),
        (networks.ReturningState, "module-failed", "a `tuple` in the place of the lengths"),
        (networks.WithoutLengths, "module-failed", "TypeError"),
        (networks.InPlace, "module-failed", "the gradient of `InPlace` fails"),
        (networks.FailingToStart, "module-failed", "cannot be made: AssertionError"),
        (networks.FailingInTraining, "module-failed", "no attribute 'noise'"),
        (networks.Upsampling, "length-mismatch", "60 into 120, 61 into 122"),
        (networks.Flattening, "length-mismatch", "works on 24 steps only, but it gets 9"),
        (networks.TimeFirst, "mixes-examples", "the others in its batch"),
        (networks.SoftmaxOverTime, "depends-on-padding", "the padding after it"),
        (networks.MeanOverTime, "depends-on-padding", "the padding after it"),
        (networks.Unpacked, "depends-on-padding", "the padding after it"),
        (networks.UnusedBias, "no-gradient", "no gradient reaches `b1` of"),
        (networks.PlainList, "no-gradient", "the plain `stack`"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_mistake_gets_one_finding_on_its_own_line(module, code, words):
    [finding] = findings_on(module)
    lines, first = inspect.getsourcelines(module)
    marked = first + next(index for index, line in enumerate(lines) if "# here" in line)
    assert (finding.code, Path(finding.file).name, finding.line) == (code, "networks.py", marked)
    assert words in finding.message


def test_on_examples_of_one_length_padding_is_a_note_and_a_fixed_length_is_fine():
    assert [finding.severity for finding in findings_on(networks.MeanOverTime, [24])] == ["note"]
    assert findings_on(networks.Flattening, [24]) == []


def test_a_lazy_module_is_told_its_only_length():
    class Lazy(networks.Flattening):
        def __init__(self):
            super().__init__(1)
            self.linear = torch.nn.LazyLinear(5)

    assert "set `steps: 24`" in findings_on(Lazy, [24])[0].help
    assert findings_on({"module": {"import": Lazy, "steps": 24}}, [24]) == []


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(1, 1, 0), (4, 3, 0), (2, 2, 3), (3, 7, 1), (200, 80, 0)])
def test_the_probed_rule_of_a_convolution_is_that_of_ours(kernel, stride, padding):
    sizes = {"kernel": kernel, "stride": stride, "padding": padding}
    layers = partial(networks.Strided, **sizes), {"conv": {"channels": 4, **sizes}}
    probed, known = (chain_shapes(parse([{"max_pool": 2}, layer]), START)[-1] for layer in layers)
    steps = np.arange(1000)
    np.testing.assert_array_equal(probed.lengths(steps), known.lengths(steps))
    assert (probed.width, probed.left, probed.right) == (known.width, known.left, known.right)


def test_a_fading_memory_counts_as_unbounded():
    shape = chain_shapes(parse([partial(networks.Packed, bidirectional=False)]), START)[-1]
    assert (shape.left, shape.right) == (math.inf, 0)


def test_a_stored_rule_needs_no_code_even_inside_other_layers():
    inner = {"skips": {"layers": ["relu"], "skips": [{"start": 0, "end": 1, "layers": [networks.Normed()]}]}}
    layers = complete_chain(parse([{"residual": [inner, networks.Packed]}, networks.Attending()]), START)
    saved = parse([{layer.kind: layer.model_dump(mode="json")} for layer in layers])
    assert saved[1].import_path is None
    assert chain_shapes(saved, START) == chain_shapes(layers, START)


def test_an_instance_gives_its_weights_and_stays_as_it_is():
    own, batch = networks.Strided(WIDTH), random_batch([20])
    before, random = {name: each.clone() for name, each in own.state_dict().items()}, torch.get_rng_state()
    assert findings_on(own) == []
    assert torch.equal(torch.get_rng_state(), random)
    chain = build_chain(parse([own]), START)
    torch.testing.assert_close(chain(batch).values, own(batch.values, batch.lengths))
    torch.nn.init.zeros_(next(chain.parameters()))
    torch.testing.assert_close(own.state_dict(), before)
    assert own.training and own.conv.weight.grad is None


@pytest.mark.parametrize(
    ("path", "text", "code", "line", "words"),
    [
        ("net.py:Net", "import torch\nimport torhc\n", "module-failed", 2, "No module named 'torhc'"),
        ("net:Net", "\nclass Net(:\n", "module-failed", 2, "SyntaxError"),
        ("net:Net", "import sys\nsys.exit(3)\n", "module-failed", 2, "SystemExit"),
        ("net:Nett", "from torch.nn import Identity as Net\n", "module-failed", None, "did you mean `Net`?"),
        ("net:Net", "def Net():\n    return 3\n", "module-failed", 1, "no `torch.nn.Module`"),
        ("other.py:Net", "", "missing-file", None, "`other.py` does not exist"),
        ("other:Net", "", "module-failed", None, "No module named 'other'"),
    ],
)
def test_a_failing_import_is_a_finding(here, path, text, code, line, words):
    (here / "net.py").write_text(text)
    [finding] = findings_on({"module": path})
    assert (finding.code, finding.file, finding.line) == (code, line and "net.py", line)
    assert words in f"{finding.message} {finding.help}"


class Ending(torch.nn.Module):
    def __init__(self, in_channels, width, end):
        super().__init__()
        self.linear, self.end = torch.nn.Linear(in_channels, width), end

    def forward(self, values, lengths):
        return self.end(self.linear(values))


@pytest.mark.parametrize(
    ("width", "end", "is_constant"),
    [
        (1, lambda x: x.softmax(-1), True),
        (1, lambda x: x.log_softmax(-1), True),
        (1, lambda x: torch.nn.functional.layer_norm(x, (1,)), True),
        (4, lambda x: x.softmax(-1).mean(-1, keepdim=True), True),
        (2, lambda x: x.softmax(-1), False),
        (1, lambda x: (x - 20).relu(), False),
        (1, lambda x: 100 + x / 1000, False),
    ],
)
def test_a_result_that_ignores_the_input_is_an_error(width, end, is_constant):
    found = [(each.severity, each.code) for each in findings_on(partial(Ending, width=width, end=end))]
    assert found == [("error", "constant-output")] * is_constant


def test_torchs_recurrent_layers_in_a_module_escape_autocast():
    layers = complete_chain(parse([networks.Packed]), START)
    chain, given = build_chain(layers, START).eval(), random_batch([5, 5])
    with torch.autocast("cpu", torch.bfloat16):
        result = chain(given).values
    torch.testing.assert_close(result, chain(given).values)
