"""This module spoils a share of Multi30k's training pairs, in the ways that crawled corpora are spoilt."""

import gzip
import random
from pathlib import Path

WAYS = ("copied", "wrong-language", "cut-off", "garbled", "markup", "repeated")
FURTHER_WAYS = ("unrelated", "shuffled", "looping", "nonsense", "source-cut-off", "swapped")


def read_lines(path):
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [line.strip() for line in content.decode().split("\n")[:-1]]


def spoilt_pairs(data: Path, ways=WAYS, share=0.3, seed=0):
    """Return the pairs, and for each the way in which it was spoilt, or an empty text."""
    english, german, french = (read_lines(data / f"train.{language}.gz") for language in ("en", "de", "fr"))
    chance, pairs, truth = random.Random(seed), [], []
    for source, target, other in zip(english, german, french, strict=True):
        way, words = chance.choice(ways) if chance.random() < share and pairs else "", target.split()
        if way == "garbled" and target.isascii():  # a wrong encoding would not change it
            target = "".join("\ufffd" if chance.random() < 0.15 else each for each in target)
        elif way == "garbled":
            target = target.encode().decode("cp1252", "replace")
        elif way == "copied":
            target = source
        elif way == "wrong-language":
            target = other
        elif way == "cut-off":
            target = " ".join(words[: max(1, round(len(words) * chance.uniform(0.2, 0.7)))])
        elif way == "markup":
            target = chance.choice(['<div class="caption">{}</div>', "{} <br/>&nbsp;", "<p><b>{}</b></p>"]).format(
                target
            )
        elif way == "repeated":
            source, target = pairs[chance.randrange(min(len(pairs), 20))]
        elif way == "unrelated":
            target = chance.choice(german)
        elif way == "shuffled":
            target = " ".join(chance.sample(words, len(words)))
        elif way == "looping":
            target = " ".join(words[:-2] + words[-3:-1] * 3 + words[-1:])
        elif way == "nonsense":
            target = " ".join("".join(chance.sample(word, len(word))) for word in words)
        elif way == "source-cut-off":
            source = source[: len(source) // 2].strip()
        elif way == "swapped":
            source, target = target, source
        pairs.append((source, target))
        truth.append(way)
    return pairs, truth
