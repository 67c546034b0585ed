"""Write what `decoding.py real` reads: a CTC model's own scores on a list, its tokens, its lexicon and its ARPA file.

    frame_scores.py MODEL LIST FOLDER [KEY=VALUE ...]

The model needs a language model of words, which the settings may give it: `output.language_model=FILE`.
"""

import sys
from pathlib import Path

import numpy as np
import torch

import seqwright
from seqwright.inference.data_loading import read_split
from seqwright.outputs.transcript.lexicon_and_lm import class_names

if __name__ == "__main__":
    model, folder = seqwright.load(sys.argv[1], overrides=sys.argv[4:]), Path(sys.argv[3])
    split, head = read_split(model.spec, sys.argv[2]), model.network.head
    decoder = model.spec.decoder
    folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        batches = (split.take(np.array([index])).padded(model.network.device) for index in range(len(split)))
        np.savez(folder / "scores.npz", *(head.emissions(model.network(batch))[0] for batch in batches))

    names, lexicon = class_names(decoder.vocabulary, decoder.labels), decoder.lexicon
    ways = np.split(lexicon.spellings.tokens, np.cumsum(lexicon.spellings.lengths)[:-1])
    entries = (
        [lexicon.words[word], *(names[label] for label in way)]
        for word, way in zip(lexicon.spellings.words, ways, strict=True)
    )
    (folder / "tokens.txt").write_text("\n".join(names), encoding="utf-8")
    (folder / "lexicon.txt").write_text("\n".join(map(" ".join, entries)), encoding="utf-8")
    decoder.model.write_arpa(folder / "model.arpa")
