"""Each function writes a small, correct project for a test to make one mistake in, and gives `check`'s arguments."""

import itertools
import textwrap
from pathlib import Path

import numpy as np
import soundfile

from tests.compat.opennmt.setups import DATA, write_vocabulary
from tests.toys import write_lines

RATE = 8000
WORDS = ("bad", "cab", "dab", "cad")
ARCH = ["V -1 1 NFEAT 0", "C NFEAT 8 3 1 -1", "R", "RO 2 0 3 1", "L 8 NLABEL"]
FLAGS = {
    "train": "train.lst",
    "valid": "dev.lst",
    "arch": "net.arch",
    "tokens": "tokens.txt",
    "lexicon": "lexicon.txt",
    "criterion": "ctc",
    "samplerate": RATE,
    "features_type": "mfsc",
    "filterbanks": 40,
    "rundir": "out",
    "netoptim": "adam",
    "lr": 0.003,
    "batchsize": 4,
    "schedule_unit": "updates",
    "iter": 10,
}


def write(name, text):
    Path(name).write_text(textwrap.dedent(text), encoding="utf-8")


def lines_of(name):
    return Path(name).read_text(encoding="utf-8").splitlines()


def at(name, text):
    """Return `file:line` of the last line that holds `text`."""
    return f"{name}:{max(number for number, line in enumerate(lines_of(name), 1) if text in line)}"


def set_line(name, number, text):
    lines = lines_of(name)
    write_lines(Path(name), [*lines[: number - 1], text, *lines[number:]])


def swap(name, old, new):
    text = Path(name).read_text(encoding="utf-8")
    assert old in text
    write(name, text.replace(old, new))


def native(data, input, layers, output, train=""):
    """Write a config with one input, `x`. Each setting has a line of its own; in the arguments, `; ` parts them."""

    def section(settings, depth):
        return ["  " * depth + each for each in settings.split("; ") if each]

    lines = [
        *("data:", *section(data, 1), "inputs:", "  x:", *section(input, 2)),
        *(["    layers:", *(f"      - {layer}" for layer in layers)] if layers else ["    layers: []"]),
        *("output:", *section(output, 1), "train:", *section(train or "epochs: 1", 1)),
    ]
    write_lines(Path("run.yaml"), lines)
    return ["run.yaml"]


# Speech


def record(name, seconds, seed=0):
    soundfile.write(name, np.random.default_rng(seed).normal(0, 0.1, round(seconds * RATE)), RATE)


def write_recordings(count=20):
    """Write recordings from 0.3 s up, by 10 ms."""
    for split, numbers in (("train", range(count)), ("dev", range(count, count + 3))):
        for number in numbers:
            record(f"{number}.wav", 0.3 + number % 20 / 100, number)
        listed = (f"u{n} {n}.wav {300 + n % 20 * 10} {WORDS[n % 4]} {WORDS[n // 4 % 4]}" for n in numbers)
        write_lines(Path(f"{split}.lst"), listed)
    write_lines(Path("tokens.txt"), "|abcd")
    write_lines(Path("lexicon.txt"), (f"{word} {' '.join(word)} |" for word in WORDS))


def wav2letter(arch=ARCH, count=20, **flags):
    write_recordings(count)
    write_lines(Path("net.arch"), arch)
    write_lines(Path("train.cfg"), (f"--{name}={value}" for name, value in (FLAGS | flags).items()))
    return ["train.cfg"]


def speech(layers=("conv: 8", "relu"), output="", train="", input=""):
    write_recordings()
    return native(
        "train: train.lst; dev: dev.lst", f"type: audio; {input}", layers, f"type: transcript; {output}", train
    )


def write_arpa(name, words):
    grams = [f"-1\t{word}" for word in ("<unk>", "<s>", "</s>", *words)]
    write_lines(Path(name), ["\\data\\", f"ngram 1={len(grams)}", "", "\\1-grams:", *grams, "", "\\end\\"])


# Translation: digits, and the same in reverse as letters


def write_pairs(count=120):
    texts = list(itertools.permutations(range(10), 4))
    order = np.random.default_rng(0).permutation(len(texts))
    for split, chosen in (("train", order[:count]), ("dev", order[-6:])):
        write_lines(Path(f"{split}.src"), (" ".join(map(str, texts[each])) for each in chosen))
        write_lines(Path(f"{split}.tgt"), (" ".join("abcdefghij"[n] for n in texts[each][::-1]) for each in chosen))
    write_vocabulary("source.vocab", "0123456789")
    write_vocabulary("target.vocab", "abcdefghij")


def opennmt(params="learning_rate: 0.001", train="max_step: 20", model="num_units=8, num_heads=2", count=120):
    write_pairs(count)
    sections = {"params": f"optimizer: Adam; maximum_decoding_length: 5; {params}", "train": f"batch_size: 8; {train}"}
    lines = (f"{name}:\n  " + settings.replace("; ", "\n  ") for name, settings in sections.items())
    write_lines(Path("config.yml"), [DATA.rstrip(), *lines])
    arguments = (f"    {each}," for each in ("num_layers=1", "ffn_inner_dim=8", *model.split(", ")))
    write_lines(Path("model.py"), ["import opennmt", "model = lambda: opennmt.models.Transformer(", *arguments, ")"])
    return ["config.yml", "--model", "model.py"]


def translation(layers=("transformer: {size: 8, depth: 1}",), train="", decoder="depth: 1", tokenizer="space"):
    write_pairs()
    data = "; ".join(f"{split}: {{x: {split}.src, output: {split}.tgt}}" for split in ("train", "dev"))
    output = f"type: text; tokenizer: space; search: {{beam: 1}}; decoder: {{size: 8, {decoder}}}"
    return native(data, f"type: text; tokenizer: {tokenizer}; embedding: 8", layers, output, train)


# Series


def save(name, rows, header=""):
    np.savetxt(name, rows, "%.6g", ",", header=header, comments="")


def numbered(layers=("lstm: 4",), output="type: classes; per: step", lengths=(8,) * 20, width=3, train="", input=""):
    """Write a file for each sequence, with one of four labels at each row."""
    random = np.random.default_rng(0)
    for folder in ("features", "labels"):
        Path(folder).mkdir(exist_ok=True)
    for index, length in enumerate(lengths):
        save(f"features/{index}.csv", random.normal(size=(length, width)))
        save(f"labels/{index}.csv", random.integers(4, size=length) if "step" in output else [index % 4])
    data = "train: {x: features/%d.csv, output: labels/%d.csv}"
    return native(data, f"type: series; {input}", layers, output, train)


def long_series(values, layers=("lstm: 4",), input="", output="horizon: 1", data="", train="", times=None):
    times = range(len(values)) if times is None else times
    write_lines(Path("series.csv"), ["day,y", *(f"{time},{y}" for time, y in zip(times, values, strict=True))])
    data = f"train: series.csv; time: day; window: 8; {data}"
    return native(data, f"type: series; {input}", layers, f"type: values; {output}", train)


def wave(rows=120):
    return np.sin(np.arange(rows) / 3).round(4)
