import copy
import random
import shutil

import pytest
import sentencepiece

from seqwright.config import Config
from seqwright.findings import Findings
from seqwright.settings import Document, Settings, validate
from seqwright.tokenizers import AnyTokenizerSettings

SPECIALS = ["<blank>", "<s>", "</s>"]


class Holder(Settings):
    tokenizer: AnyTokenizerSettings


def sentences(letters, count=120, seed=0):
    """Of a made-up language, whose words share their syllables."""
    chance = random.Random(seed)
    syllables = [first + second for first in letters for second in "aeio"]
    words = ["".join(chance.choices(syllables, k=chance.randint(1, 3))) for _ in range(150)]
    return [" ".join(chance.choices(words, k=chance.randint(3, 8))) + "." for _ in range(count)]


class Corpus:
    """Files for two languages: text, the same in pieces, SentencePiece models and their OpenNMT vocabularies."""

    def __init__(self, folder):
        self.folder = folder
        self.texts = {"src": sentences("bdgk"), "tgt": sentences("lmnr", seed=1)}
        for (side, texts), algorithm in zip(self.texts.items(), ("unigram", "bpe"), strict=True):
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts),
                model_prefix=folder / side,
                model_type=algorithm,
                vocab_size=60,
                num_threads=1,
                minloglevel=2,
            )
            (folder / f"{side}.vocab").rename(folder / f"{side}.scores")
            model = self.processor(side)
            self.write(f"{side}.vocab", SPECIALS + model.id_to_piece(list(range(3, 60))))
            self.write(f"{side}.txt", texts)
            self.write(f"{side}.pieces", [" ".join(model.encode(text, out_type=str)) for text in texts])

    def __truediv__(self, name):
        return str(self.folder / name)

    def processor(self, side):
        return sentencepiece.SentencePieceProcessor(model_file=self / f"{side}.model")

    def write(self, name, lines):
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return self / name

    def listed(self, side, model=False, **keys):
        keys = {"sentencepiece_model": self / f"{side}.model", **keys} if model else keys
        return {"type": "vocabulary", "path": self / f"{side}.vocab", **keys}

    def config(self, source, target, suffix="txt", **input_keys):
        files = {"src": self / f"src.{suffix}", "output": self / f"tgt.{suffix}"}
        blocks = {"size": 8, "depth": 1, "heads": 1}
        return {
            "run_dir": self / "run",
            "data": {"train": files, "dev": files, "test": files},
            "inputs": {"src": {"type": "text", "tokenizer": source, "layers": [{"transformer": blocks}], **input_keys}},
            "output": {
                "type": "text",
                "tokenizer": target,
                "decoder": blocks,
                "search": {"beam": 1, "length_allowance": 3, "length_ratio": 0},
            },
            "train": {"steps": 2, "batch_size": 8, "batch_unit": "examples"},
        }


@pytest.fixture(scope="session")
def _original(tmp_path_factory):
    return Corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture
def corpus(_original, tmp_path):
    own = copy.copy(_original)
    own.folder = shutil.copytree(_original.folder, tmp_path, dirs_exist_ok=True)
    return own


@pytest.fixture
def tokenizer():
    return lambda settings: validate(Holder, Document.from_python({"tokenizer": settings})).tokenizer


@pytest.fixture
def fitted(tokenizer):
    return lambda settings, findings=None: tokenizer(settings).fit([], findings or Findings())


@pytest.fixture
def fields():
    """The fields of a config, by name."""
    return lambda config: validate(Config, Document.from_python(config)).fields
