"""Split and join texts as an export's tokenizer does."""

import base64
import re
import unicodedata
from pathlib import Path


class Tokenizer:
    def __init__(self, export, about):
        self.about, self.tokens, self.split = about, about["tokens"], about["split"]
        self.space = "▁" if "▁" in self.tokens and " " not in self.tokens else " "
        if self.split == "sentencepiece":
            import sentencepiece

            model = about["sentencepiece_model"]
            content = Path(export, model).read_bytes() if Path(export).is_dir() else base64.b64decode(model)
            self.model = sentencepiece.SentencePieceProcessor(model_proto=content)

    def pieces(self, text):
        text = " ".join(unicodedata.normalize("NFC", text).split())
        if self.split == "sentencepiece":
            return self.model.encode(text, out_type=str)
        return {"space": text.split(), "characters": list(text.replace(" ", self.space))}[self.split]

    def ids(self, text):
        ids = {token: index for index, token in enumerate(self.tokens)}
        return [ids.get(piece, self.about["unknown"]) for piece in self.pieces(text)]

    def text(self, pieces):
        pieces = [piece for piece in pieces if piece not in ("<blank>", "<s>", self.about.get("surround"))]
        if self.split == "sentencepiece":
            # Byte pieces can spell control characters, which are no text.
            return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ufeff]", " ", self.model.decode_pieces(pieces)).split())
        mark = self.space if self.split == "characters" else self.about.get("word_mark")
        return " ".join("".join(pieces).replace(mark, " ").split() if mark else pieces)
