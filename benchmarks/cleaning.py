"""This script spoils 30% of Multi30k's training pairs, and measures what cleaning finds and what it wins back.

python benchmarks/cleaning.py FOLDER [--steps 1000]
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

from spoiling import FURTHER_WAYS, WAYS, spoilt_pairs

import seqwright
from seqwright.model.cleaning import reasons_of


def detection(folder):
    for name, ways, share in (("sound", WAYS, 0), ("six ways", WAYS, 0.3), ("six further ways", FURTHER_WAYS, 0.3)):
        (pairs, truth), started = spoilt_pairs(folder, ways, share), time.process_time()
        codes = reasons_of(*zip(*pairs, strict=True), [len(pairs)])
        found, total = Counter(way for way, code in zip(truth, codes, strict=True) if code), Counter(truth)
        print(f"{name}: {found.pop('') / total.pop(''):.2%} of the sound pairs dropped,", end=" ")
        print(f"{found.total() / max(total.total(), 1):.1%} of the others, in {time.process_time() - started:.0f} s")
        print("".join(f"  {way} {found[way] / total[way]:.1%}" for way in total))


def training(folder, steps, work):
    for name, share, clean in (("sound", 0, False), ("spoilt", 0.3, False), ("cleaned", 0.3, True)):
        files = {"english": work / f"{name}.en", "output": work / f"{name}.de"}
        for path, lines in zip(files.values(), zip(*spoilt_pairs(folder, share=share)[0], strict=True), strict=True):
            path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        others = {
            split: {"english": folder / f"{stem}.en", "output": folder / f"{stem}.de"}
            for split, stem in (("dev", "val"), ("test", "test_2016_flickr"))
        }
        config = {
            "data": {"train": files, **others, "clean": clean},
            "inputs": {"english": {"type": "text", "layers": [{"transformer": {"size": 96, "depth": 2}}]}},
            "output": {
                "type": "text",
                "tokenizer": {"size": 4000},
                "decoder": {"depth": 1},
                "share_embedding_with": ["english"],
            },
            "train": {"steps": steps, "batch_size": 64, "learning_rate": 0.006, "evaluate_every": steps},
            "run_dir": work / name,
        }
        warnings = [each.code.value for each in seqwright.check(config).findings if each.severity == "warning"]
        model = seqwright.train(config, quiet=True)
        print(f"{name}: BLEU {model.evaluate().metrics['bleu']:.2f}; warnings of check: {warnings}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=1000, help="with 0, nothing is trained")
    arguments = parser.parse_args()
    detection(arguments.folder)
    with tempfile.TemporaryDirectory() as work:
        if arguments.steps:
            training(arguments.folder.absolute(), arguments.steps, Path(work))


if __name__ == "__main__":
    main()
