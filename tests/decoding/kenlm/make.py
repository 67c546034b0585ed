"""Build the files beside this one from generated text, with KenLM's `build_binary` and `query` on the path.

They were made by KenLM 0.3.0, with `python -m tests.decoding.kenlm.make`.
"""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from seqwright.decoding import estimate_ngrams
from tests.decoding.plain_ngrams import arpa_text
from tests.toys import WORDS

FOLDER = Path(__file__).parent
VOCABULARY = [*WORDS, "café", *(f"w{index}" for index in range(11))]
# Each file's ARPA file, and the arguments that build it.
BUILDS = {
    "probing": ("4", "probing"),
    "probing-rest": ("2", "-p 1.2 -r 1.arpa probing"),
    "probing-no-unk": ("no-unk", "probing"),
    "trie": ("4", "trie"),
    "trie-no-unk": ("no-unk", "trie"),
    "trie-compressed": ("4", "-a 2 trie"),
    "trie-quantized": ("4", "-q 4 -b 3 trie"),
    "trie-both": ("4", "-q 8 -a 255 trie"),
    "trie-bigrams": ("2", "-q 8 -a 255 trie"),
}


def sentences(count, seed, words):
    random, weights = np.random.default_rng(seed), 1 / np.arange(1, len(words) + 1)
    return [" ".join(random.choice(words, random.integers(9), p=weights / weights.sum())) for _ in range(count)]


def ngrams_of(order, path):
    """Return an estimated model as a dict, with some positive weights, and without some suffixes, as SRILM prunes."""
    estimate_ngrams(map(str.split, sentences(70, 0, VOCABULARY)), order, VOCABULARY).write_arpa(path)
    rows = [line.split("\t") for line in path.read_text().splitlines() if "\t" in line]
    ngrams = {tuple(words.split()): (float(score), float(*weight)) for score, words, *weight in rows}
    contexts = {ngram[:-1] for ngram in ngrams}
    for index, ngram in enumerate(list(ngrams)):
        if len(ngram) in (2, 3) and ngram not in contexts and order == 4 and index % 3 == 0:
            del ngrams[ngram]
        elif ngram in contexts and len(ngram) == 3 and index % 7 == 0:
            ngrams[ngram] = ngrams[ngram][0], 0.25
    return ngrams


def main(work):
    models = {str(order): ngrams_of(order, work / "estimated") for order in (1, 2, 4)}
    models["no-unk"] = {ngram: own for ngram, own in ngrams_of(3, work / "estimated").items() if ngram != ("<unk>",)}
    for name, ngrams in models.items():
        (work / f"{name}.arpa").write_text(arpa_text(ngrams))
    (FOLDER / "4.arpa").write_text(arpa_text(models["4"]))
    text = "".join(f"{line}\n" for line in sentences(1000, 1, [*VOCABULARY, "unseen"]))
    (FOLDER / "sentences.txt").write_text(text)
    totals = {}
    for name, (source, arguments) in {**BUILDS, "no-words": ("2", "-v trie")}.items():
        binary = FOLDER.absolute() / f"{name}.bin"
        subprocess.run(["build_binary", *arguments.split(), f"{source}.arpa", binary], cwd=work, check=True)
        answer = subprocess.run(["query", binary], input=text, text=True, capture_output=True, check=True).stdout
        totals[name] = np.float32(re.findall(r"Total: (\S+)", answer))
    np.savez_compressed(FOLDER / "totals.npz", **{name: totals[name] for name in BUILDS})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
