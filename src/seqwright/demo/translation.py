"""This demo translates a corner of English into German, with gender, case and a change of word order."""

import numpy as np

CONFIG = """\
# Translate English into German. Paths are relative to this file.
data:                     # a file for each input and for `output`, matched line by line
  train: {english: train.en, output: train.de}
  dev: {english: dev.en, output: dev.de}        # without it, a tenth of train is set aside
  test: {english: test.en, output: test.de}     # scored by `seqwright evaluate runs/translation`

inputs:
  english:                # any name
    type: text
    tokenizer: {type: sentencepiece, size: 300}     # trained for you; real text wants about 8000
    layers:               # optional: there are defaults
      - transformer: {size: 64, depth: 2, heads: 4}

output:
  type: text
  decoder: {depth: 2, heads: 4}
  share_embedding_with: [english]                   # one vocabulary for both languages

train:
  epochs: 4               # or steps, or minutes
  batch_size: 600
  batch_unit: tokens
  learning_rate: 0.005
"""
NEW_DATA = "test.en"

_NOUNS = [
    ("dog", "Hund", "m"),
    ("bird", "Vogel", "m"),
    ("teacher", "Lehrer", "m"),
    ("cat", "Katze", "f"),
    ("goat", "Ziege", "f"),
    ("woman", "Frau", "f"),
    ("child", "Kind", "n"),
    ("horse", "Pferd", "n"),
    ("sheep", "Schaf", "n"),
]
_ADJECTIVES = [("small", "klein"), ("old", "alt"), ("young", "jung"), ("quiet", "ruhig"), ("clever", "klug")]
# English and German: the present, then the past participle.
_VERBS = [
    ("sees", "sieht", "seen", "gesehen"),
    ("hears", "hört", "heard", "gehört"),
    ("finds", "findet", "found", "gefunden"),
    ("paints", "malt", "painted", "gemalt"),
    ("calls", "ruft", "called", "gerufen"),
]
_TIMES = [("today", "heute"), ("again", "wieder"), ("here", "hier")]


def generate(random: np.random.Generator) -> dict[str, bytes]:
    """Return the content of each data file, by name."""
    counts = {"train": 4000, "dev": 200, "test": 200}
    pairs: dict[str, str] = {}  # distinct, so that no test sentence is trained on
    while len(pairs) < sum(counts.values()):
        english, german = _sentence(random)
        pairs[english] = german
    unused, files = list(pairs.items()), {}
    random.shuffle(unused)
    for split, count in counts.items():
        chosen, unused = unused[:count], unused[count:]
        files[f"{split}.en"] = "".join(f"{english}\n" for english, _ in chosen).encode()
        files[f"{split}.de"] = "".join(f"{german}\n" for _, german in chosen).encode()
    return files


def _sentence(random: np.random.Generator) -> tuple[str, str]:
    (subject, subjekt), (thing, objekt) = _noun_phrase(random, is_object=False), _noun_phrase(random, is_object=True)
    does, tut, done, getan = _VERBS[random.integers(len(_VERBS))]
    verb, finite, final = (does, tut, "") if random.random() < 0.5 else (f"has {done}", "hat", f" {getan}")
    if random.random() < 0.5:
        english, german = f"{subject} {verb} {thing}", f"{subjekt} {finite} {objekt}{final}"
    else:
        time, zeit = _TIMES[random.integers(len(_TIMES))]
        english, german = f"{subject} {verb} {thing} {time}", f"{zeit} {finite} {subjekt} {objekt}{final}"
    return f"{english[0].upper()}{english[1:]}.", f"{german[0].upper()}{german[1:]}."


def _noun_phrase(random: np.random.Generator, is_object: bool) -> tuple[str, str]:
    noun, nomen, gender = _NOUNS[random.integers(len(_NOUNS))]
    article, ending = (
        ("den", "en") if gender == "m" and is_object else ({"m": "der", "f": "die", "n": "das"}[gender], "e")
    )
    if random.random() < 0.4:
        return f"the {noun}", f"{article} {nomen}"
    adjective, adjektiv = _ADJECTIVES[random.integers(len(_ADJECTIVES))]
    return f"the {adjective} {noun}", f"{article} {adjektiv}{ending} {nomen}"
