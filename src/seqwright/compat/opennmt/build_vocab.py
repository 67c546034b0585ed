"""`onmt-build-vocab` builds a vocabulary as OpenNMT-tf's program does, with the same arguments."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from seqwright.commands import terminal
from seqwright.compat.opennmt.command_line import Parser
from seqwright.files import write_atomically
from seqwright.findings import Code, Findings, Location, RefusedError, counted, quoted, refusal
from seqwright.settings import validate
from seqwright.settings.document import Origin
from seqwright.tokenizers import VocabularyFile
from seqwright.tokenizers import vocabulary_building as building
from seqwright.tokenizers.base import END, PADDING, START, UNKNOWN
from seqwright.tokenizers.fixed_vocabulary import (
    SPECIALS,
    ListedSentencePiece,
    ListedTokenizer,
    ListedWords,
    read_vocabulary,
)
from seqwright.tokenizers.opennmt import OpenNmtTokenizer

_USUAL_PIECES = 8000  # SentencePiece's own default
# SentencePiece's options for where it reads and writes.
_OWN_OPTIONS = ("input", "model_prefix", "sentence_iterator", "model_writer", "normalizer", "logstream")


@dataclass(frozen=True)
class _Arguments:
    data: list[Path]
    save_vocab: Path
    size: int
    min_frequency: int
    size_multiple: int
    without_sequence_tokens: bool
    tokenizer_config: str | None
    from_vocab: Path | None
    from_format: str
    sentencepiece: list[str] | None

    @property
    def specials(self) -> Sequence[str]:
        return [PADDING] if self.without_sequence_tokens else SPECIALS

    def written(self, suffix: str) -> Path:
        return self.save_vocab if self.sentencepiece is None else Path(f"{self.save_vocab}{suffix}")


def build_vocab(argv: Sequence[str]) -> int:
    """Run the program on a command line, and return its exit status."""
    parser = _parser()
    if {"-h", "--help"} & set(argv):
        terminal.print_lines(parser.format_help().splitlines())
        return 0
    arguments, findings = _Arguments(**vars(parser.parse_intermixed_args(argv))), Findings()
    _check(arguments)
    with findings.scope():
        splitter = _splitter(arguments, findings)
        if arguments.sentencepiece is None:
            _write(arguments, _counted(arguments, splitter, findings))
        else:
            _build_with_sentencepiece(arguments, splitter)
    findings.raise_errors()
    terminal.show_findings(findings)
    return 0


def _parser() -> Parser:
    parser = Parser("seqwright onmt-build-vocab", description="Build an OpenNMT vocabulary from text.", add_help=False)
    add = parser.add_argument
    add("data", nargs="*", type=Path, help="Files of text, which may be gzipped.")
    add("--save_vocab", required=True, type=Path, metavar="FILE", help="With --sentencepiece, a prefix.")
    add("--size", type=int, default=0, metavar="N", help="The most lines, special tokens included. 0 is no limit.")
    add("--min_frequency", type=int, default=1, metavar="N", help="Leave out rarer tokens.")
    add("--size_multiple", type=int, default=1, metavar="N", help="Make the lines plus one a multiple of this.")
    add("--without_sequence_tokens", action="store_true", help="Leave out <s> and </s>.")
    add("--tokenizer_config", metavar="YAML_OR_JSON", help="How to split the text; by default, at spaces.")
    add("--from_vocab", type=Path, metavar="FILE", help="Start from the tokens of this vocabulary.")
    add("--from_format", default="default", choices=["default", "sentencepiece"], help="The format of that file.")
    add(
        "--sentencepiece",
        nargs="*",
        metavar="KEY=VALUE",
        help="Train SentencePiece with these options, and write PREFIX.model and PREFIX.vocab. The text stays unsplit.",
    )
    return parser


def _check(arguments: _Arguments) -> None:
    for flag, least in (("size", 0), ("min_frequency", 0), ("size_multiple", 1)):
        if not least <= getattr(arguments, flag) <= 10**8:
            raise terminal.UsageError(f"--{flag} must be from {least} to 100,000,000")
    if 0 < arguments.size <= len(arguments.specials):
        raise terminal.UsageError(f"--size {arguments.size} leaves no room after the special tokens")
    for option in arguments.sentencepiece or ():
        if "=" not in option:
            raise terminal.UsageError(f"--sentencepiece takes KEY=VALUE, not {quoted(option)}; put files before it")
        if option.partition("=")[0] in _OWN_OPTIONS:
            raise terminal.UsageError(f"leave out {quoted(option)}: the files and --save_vocab say that")
    if arguments.sentencepiece is not None and (arguments.min_frequency > 1 or arguments.from_vocab):
        raise terminal.UsageError("--sentencepiece goes with neither --min_frequency nor --from_vocab")
    if not arguments.data and not arguments.from_vocab:
        raise terminal.UsageError("name the files of text to build the vocabulary from")
    if {arguments.written(".vocab").resolve(), arguments.written(".model").resolve()} & set(
        map(Path.resolve, arguments.data)
    ):
        raise terminal.UsageError("--save_vocab would overwrite a file of text; choose another name")


def _splitter(arguments: _Arguments, findings: Findings) -> ListedTokenizer:
    if not arguments.tokenizer_config:
        return ListedWords()
    # Only now, because these import torch.
    from seqwright.compat.opennmt.data import tokenizer_keys
    from seqwright.compat.opennmt.located_values import Node
    from seqwright.compat.opennmt.run_config import Paths

    given = Node(arguments.tokenizer_config, Origin(Location("--tokenizer_config")))
    keys = tokenizer_keys(given, Paths(Path.cwd(), None, True, findings))
    findings.raise_errors()
    document = given.derive({"path": str(arguments.save_vocab), **keys}).document()
    try:
        splitter = validate(VocabularyFile, document, check_paths=False).without_tokens()
        splitter.pieces("")  # so that a missing package or a bad option shows before any text is read
    except RefusedError as refused:
        raise RefusedError(map(document.origins.locate, refused.findings)) from None
    return splitter


def _counted(arguments: _Arguments, splitter: ListedTokenizer, findings: Findings) -> list[str]:
    listed = []
    if arguments.from_vocab and arguments.from_format == "sentencepiece":
        listed = _without_own_specials(read_vocabulary(arguments.from_vocab, Findings()))
    elif arguments.from_vocab:
        listed = read_vocabulary(arguments.from_vocab, findings)
    counts = building.count_pieces(building.text_blocks(arguments.data), splitter, listed)
    lines = building.commonest(counts, arguments.specials, arguments.size, arguments.min_frequency)
    if len(lines) == len(arguments.specials):
        message = f"no token occurs {counted(arguments.min_frequency, 'time')} or more"
        raise refusal(Code.NO_EXAMPLES, message, Location("--min_frequency"), "lower it, or give more text")
    return building.padded(lines, arguments.size_multiple)


def _without_own_specials(pieces: Sequence[str]) -> list[str]:
    return [piece for piece in pieces if piece not in (PADDING, START, END, UNKNOWN)]


def _build_with_sentencepiece(arguments: _Arguments, first: ListedTokenizer) -> None:
    """Train SentencePiece. After a tokenizer that goes `first`, it learns from that one's words."""
    if arguments.tokenizer_config and not (isinstance(first, OpenNmtTokenizer) and not first.files):
        message = "only OpenNMT's tokenizer, with no subword model of its own, can split text before SentencePiece"
        raise refusal(Code.INVALID_VALUE, message, Location("--tokenizer_config"), "remove this flag, or change it")
    model, size = _trained(arguments, first)
    path = arguments.written(".model")
    if isinstance(first, OpenNmtTokenizer):
        both = OpenNmtTokenizer(options=first.options, files={"sp_model_path": model})
        lines = building.commonest(
            building.count_pieces(building.text_blocks(arguments.data), both), arguments.specials, size
        )
        setting = f"the options of --tokenizer_config and `sp_model_path: {json.dumps(str(path))}`"
    else:
        lines = [
            *arguments.specials,
            *_without_own_specials(ListedSentencePiece(sentencepiece_model=model).model_pieces()),
        ]
        setting = f"`{{type: SentencePieceTokenizer, params: {{model: {json.dumps(str(path))}}}}}`"
    write_atomically(path, model)
    _write(arguments, lines)
    terminal.say(
        f"wrote the SentencePiece model to {path}\n"
        "The vocabulary holds pieces, but the text is not split into them yet, so most words would be <unk>.\n"
        f"Under `data`, set `source_tokenization` or `target_tokenization` to {setting}."
    )


def _trained(arguments: _Arguments, first: ListedTokenizer) -> tuple[bytes, int]:
    """Return a trained SentencePiece model, and the number of its pieces."""
    options = dict(option.split("=", 1) for option in arguments.sentencepiece or ())
    stated, multiple = options.pop("vocab_size", str(_USUAL_PIECES)), arguments.size_multiple
    if not stated.isdecimal():
        raise terminal.UsageError(f"vocab_size is {quoted(stated)}, which is no whole number")
    size = arguments.size or int(stated)
    size += 0 if multiple == 1 else multiple - (size + 1) % multiple  # always upwards, as OpenNMT-tf rounds
    blocks = building.text_blocks(arguments.data)
    if isinstance(first, OpenNmtTokenizer):
        blocks = ([word for line in lines for word in first.words(line)] for lines in blocks)
    try:
        return building.train_sentencepiece(blocks, size, options), size
    except building.UnreachableSizeError as error:
        fits = error.nearest
        bound = "gives at most" if fits < size else "needs at least"
        message = f"this text {bound} {counted(fits, 'piece')}, so {size:,} cannot be made"
        if multiple > 1 and fits < size:
            fits -= (fits + 1) % multiple + 1
        raise refusal(Code.INVALID_VALUE, message, Location("--size"), f"use `--size {fits}`") from None
    except ValueError as error:
        message, help = f"SentencePiece refuses: {error}", "check the options after --sentencepiece, and the text"
        raise refusal(Code.INVALID_VALUE, message, Location("--sentencepiece"), help) from None


def _write(arguments: _Arguments, lines: Sequence[str]) -> None:
    path = arguments.written(".vocab")
    write_atomically(path, "".join(f"{line}\n" for line in lines).encode())
    terminal.say(f"wrote {counted(len(lines), 'token')} to {path}")
