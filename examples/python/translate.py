"""Translate one text with CTranslate2: translate.py FOLDER TEXT"""

import json
import sys
from pathlib import Path

import ctranslate2
from texts import Tokenizer

folder = Path(sys.argv[1])
description = json.loads((folder / "export.json").read_bytes())
[source], about = description["inputs"].values(), description["output"]

pieces = Tokenizer(folder, source).pieces(sys.argv[2])  # CTranslate2 adds any start and end token itself
steps = len(source["before"] + pieces + source["after"])
[result] = ctranslate2.Translator(str(folder)).translate_batch(
    [pieces],
    beam_size=1,
    min_decoding_length=about["min_length"],
    max_decoding_length=about["length_allowance"] + int(about["length_ratio"] * steps),
)
print(Tokenizer(folder, about).text(result.hypotheses[0]))
