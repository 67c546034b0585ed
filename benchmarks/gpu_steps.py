"""Training steps on a GPU, beside the same networks in plain PyTorch with cuDNN.

Both sides load the same batches of unequal lengths, compute in the same precision, clip the gradient, take a step of
fused AdamW and read the loss. Time is by the clock, once every shape has been seen; the first pass is shown apart.
"Waits" are the calls of a step that wait for a CUDA GPU, as torch counts them. To try the script without a GPU:
`--device cpu --tiny`.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import harness
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import seqwright
from seqwright.data import Sequences
from seqwright.layers import Shape
from seqwright.layers.conv import Conv
from seqwright.ops.devices import chosen_device, device_name
from seqwright.ops.torch_state import standard_torch_state
from seqwright.training.learner import Learner

RATE = 1e-4


class Sizes(NamedTuple):
    batches: int
    batch: int  # examples
    width: int
    depth: int
    frames: int  # at most
    words: int


FULL, TINY = Sizes(20, 32, 512, 4, 800, 8000), Sizes(2, 4, 16, 1, 40, 30)
FEATURES, LETTERS = 80, 30


def padding(sequences: Sequences, device: torch.device) -> Tensor:
    return torch.arange(sequences.values.shape[1], device=device) >= sequences.lengths.to(device)[:, None]


class PlainCtc(nn.Module):
    """Convolutions with batch norm, or a bidirectional LSTM, under CTC. Only the LSTM and the loss know of padding."""

    def __init__(self, sizes: Sizes, recurrent: bool) -> None:
        super().__init__()
        width, depth = sizes.width, sizes.depth
        blocks = (
            (nn.Conv1d(each, width, 7, padding=3), nn.BatchNorm1d(width), nn.ReLU())
            for each in [FEATURES, *[width] * (depth - 1)]
        )
        if recurrent:
            self.encoder = nn.LSTM(FEATURES, width // 2, depth, batch_first=True, bidirectional=True)
        else:
            self.encoder = nn.Sequential(*(layer for block in blocks for layer in block))
        self.output = nn.Linear(width, LETTERS + 2)

    def forward(self, x: Sequences, y: Sequences, device: torch.device) -> Tensor:
        values = x.values.to(device)
        if isinstance(self.encoder, nn.LSTM):
            packed = pack_padded_sequence(values, x.lengths, batch_first=True, enforce_sorted=False)
            encoded = pad_packed_sequence(self.encoder(packed)[0], batch_first=True)[0]
        else:
            encoded = self.encoder(values.mT).mT
        scores = self.output(encoded).float().log_softmax(2).transpose(0, 1)
        scores = scores.cpu() if scores.is_mps else scores  # which has no CTC
        return F.ctc_loss(scores, y.values.to(scores.device), x.lengths, y.lengths, LETTERS + 1)


class PlainTransformer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width, depth, tokens = sizes.width, sizes.depth, sizes.words + 8
        self.source, self.target = nn.Embedding(tokens, width), nn.Embedding(tokens, width)
        self.register_buffer("positions", torch.randn(256, width))
        self.blocks = nn.Transformer(width, 4, depth, depth, 2 * width, 0.1, batch_first=True, norm_first=True)
        for module in self.blocks.modules():  # ours drops neither attention weights nor the inner features
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0
            elif isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
                module.dropout.p = 0.0
        self.output = nn.Linear(width, tokens)

    def forward(self, x: Sequences, y: Sequences, device: torch.device) -> Tensor:
        source, target, hidden = x.values.to(device), y.values.to(device), padding(x, device)
        wanted = F.pad(target.masked_fill(padding(y, device), -100), (0, 1), value=-100)
        embedded = self.source(source), self.target(F.pad(target, (1, 0)))
        results = self.blocks(
            *(each + self.positions[: each.shape[1]] for each in embedded),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(wanted.shape[1], device),
            src_key_padding_mask=hidden,
            memory_key_padding_mask=hidden,
            tgt_is_causal=True,
        )
        return F.cross_entropy(self.output(results).flatten(0, 1), wanted.flatten(), label_smoothing=0.1)


def trainers(name: str, config: dict[str, Any], peer: nn.Module, sizes: Sizes, device: str) -> harness.Case:
    """Return a pass over the same batches by our `Learner`, and by a plain loop."""
    report = seqwright.check(config | {"train": {"device": device, "batch_size": sizes.batch, "epochs": 1}})
    if not (plan := report.plan):
        raise seqwright.RefusedError(report.findings)
    learner, steps = Learner(plan), plan.updates(0)[: sizes.batches]
    optimizer = torch.optim.AdamW(peer.to(learner.device).parameters(), RATE, fused=True)
    in_bfloat16 = plan.settings.in_bfloat16()

    @standard_torch_state(grad=True)
    def ours() -> None:
        for step, batches in enumerate(steps):
            learner.update(batches, step, RATE)

    def plain() -> None:
        for [indices] in steps:
            batch = plan.train.take(indices).padded(torch.device("cpu"))
            with torch.autocast(learner.device.type, torch.bfloat16, enabled=in_bfloat16):
                loss = peer(batch["x"], batch["output"], learner.device)
            loss.backward()
            nn.utils.clip_grad_norm_(peer.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            loss.item()

    return harness.Case(name, ours, plain)


def long_convolution(sizes: Sizes, device: torch.device) -> harness.Case:
    """One strided and dilated layer over a long series, forward and backward in float32, with equal results."""
    ours = Conv(channels=20, kernel=7, stride=8, dilation=3, padding="valid").build(Shape((31,))).to(device)
    peer = nn.Conv1d(31, 20, 7, stride=8, dilation=3, device=device)
    peer.load_state_dict(ours.state_dict())
    series = torch.randn(sizes.batch, 31, 7471, device=device, requires_grad=True)
    rows = Sequences(series.detach().mT.contiguous().requires_grad_(), torch.full((sizes.batch,), 7471, device=device))
    torch.testing.assert_close(ours(rows).values, peer(series).mT, atol=1e-2, rtol=1e-2)  # cuDNN rounds to TF32

    def repeated(forward: Callable[[], Tensor], *inputs: Tensor) -> harness.Work:
        return lambda: [torch.autograd.grad(forward().square().sum(), inputs) for _ in range(sizes.batches)]

    return harness.Case(
        f"conv, {sizes.batch} x 7,471, 31 > 20, k7 s8 d3",
        repeated(lambda: ours(rows).values, rows.values, *ours.parameters()),
        repeated(lambda: peer(series), series, *peer.parameters()),
    )


def cases(sizes: Sizes, device: str, folder: Path) -> Iterator[harness.Case]:
    random, count, width, depth = np.random.default_rng(0), 2 * sizes.batches * sizes.batch, sizes.width, sizes.depth

    def texts(lengths: np.ndarray, words: int) -> list[str]:
        return [" ".join(f"w{each}" for each in random.integers(words, size=length)) for length in lengths]

    def file_of(name: str, lines: list[str]) -> Path:
        (folder / name).write_text("\n".join(lines))
        return folder / name

    def data(inputs: Any, targets: Any) -> dict[str, Any]:
        return {"train": {"x": inputs, "output": targets}, "dev_share": 0.05}

    yield long_convolution(sizes, chosen_device(device))

    frames = random.integers(sizes.frames // 4, sizes.frames, count)
    speech = data(
        [random.standard_normal((each, FEATURES), np.float32) for each in frames], texts(frames // 8, LETTERS)
    )
    convolutions = [{"conv": {"channels": width, "kernel": 7}}, "batch_norm", "relu"] * depth
    lstm = [{"lstm": {"size": width // 2, "depth": depth, "bidirectional": True}}]
    for name, layers in (("convolutions", convolutions), ("LSTM", lstm)):
        fields = {
            "inputs": {"x": {"type": "series", "layers": layers}},
            "output": {"type": "transcript", "tokenizer": "space"},
        }
        peer = PlainCtc(sizes, recurrent=layers is lstm)
        yield trainers(f"{name} and CTC, {depth} x {width}", {"data": speech, **fields}, peer, sizes, device)

    lengths, blocks = random.integers(sizes.frames // 40, sizes.frames // 8, count), {"size": width, "depth": depth}
    config = {
        "data": data(file_of("x", texts(lengths, sizes.words)), file_of("y", texts(lengths + 2, sizes.words))),
        "inputs": {"x": {"type": "text", "tokenizer": "space", "layers": [{"transformer": blocks}]}},
        "output": {"type": "text", "tokenizer": "space", "decoder": blocks, "label_smoothing": 0.1},
    }
    yield trainers(f"Transformer, {depth}+{depth} x {width}", config, PlainTransformer(sizes), sizes, device)


def seconds(work: harness.Work, device: torch.device) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    started = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - started


def waits(work: harness.Work) -> int:
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(each.message) for each in caught)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="sizes that only try the code")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "enable_nested_tensor")  # the peer's, and of no use in training
    sizes, device = TINY if args.tiny else FULL, chosen_device(args.device)
    print(f"\n{device_name(device)}, cuDNN {torch.backends.cudnn.version()}, {harness.hardware()}\n")
    print(harness.row("A step of", "Ours, ms", "Peer, ms", "Speed-up", "First pass", "Waits, ours / peer's"))
    print(harness.row("---", *["---:"] * 5))
    folder = tempfile.TemporaryDirectory()
    for case in cases(sizes, args.device, Path(folder.name)):
        works = case.ours, case.peer
        first, *rounds = ([seconds(work, device) for work in works] for _ in range(1 + harness.ROUNDS))
        ours, peer = (statistics.median(column) / sizes.batches for column in zip(*rounds, strict=True))
        counts = [f"{waits(work) / sizes.batches:.0f}" for work in works] if device.type == "cuda" else ["-"]
        cells = f"{ours * 1e3:.2f}", f"{peer * 1e3:.2f}", f"{peer / ours:.2f}x", f"{first[1] / first[0]:.2f}x"
        print(harness.row(case.name, *cells, " / ".join(counts)), flush=True)


if __name__ == "__main__":
    main()
