"""Beam search with a lexicon and a word model, beside flashlight-text, by CPU time on one thread.

    decoding.py golden FOLDER                        # the files of flashlight's DecoderTest: ASG on random scores
    decoding.py real SCORES.npz TOKENS LEXICON ARPA  # a (time, classes) array an utterance: CTC, with the blank last

Scores are those of the best paths, averaged over utterances. Merging by history must give flashlight's own.
"""

import argparse
from itertools import groupby, islice
from pathlib import Path

import harness
import numpy as np
import torch
from flashlight_peer import Peer, Task, best_score, our_decoder, search_only

from seqwright.decoding import FrameDecoder, FrameSearch

TOLERANCE = 1e-3
GOLDEN_SEARCH = FrameSearch(threshold=100, lm_weight=2, word_score=2, silence_score=-1)


def read_lexicon(path: Path, tokens: list[str]) -> list[tuple[str, list[int]]]:
    classes = {token: index for index, token in enumerate(tokens)}
    lines = (line.split() for line in path.read_text(encoding="utf-8").splitlines() if line.strip())
    return [(word, [classes[token] for token in spelling]) for word, *spelling in lines]


def golden(args: argparse.Namespace) -> tuple[Task, FrameSearch]:
    folder = args.folder
    scores = np.fromfile(folder / "emission.bin", "<f4").reshape(np.fromfile(folder / "TN.bin", "<i4"))
    transitions = np.fromfile(folder / "transition.bin", "<f4").reshape(scores.shape[1], -1)
    tokens = (folder / "letters.lst").read_text().split()
    repeat = len(tokens)
    lexicon = [
        (word, [repeat if index % 2 else token for _, run in groupby(spelling) for index, token in enumerate(run)])
        for word, spelling in read_lexicon(folder / "words.lst", tokens)
    ]
    return Task([scores], lexicon, folder / "lm.arpa", tokens.index("|"), transitions), GOLDEN_SEARCH


def real(args: argparse.Namespace) -> tuple[Task, FrameSearch]:
    tokens = args.tokens.read_text(encoding="utf-8").split()
    with np.load(args.scores) as arrays:
        utterances = [np.ascontiguousarray(array, np.float32) for array in islice(arrays.values(), args.limit)]
    if utterances[0].shape[1] != len(tokens) + 1:
        raise SystemExit(f"expected {len(tokens)} tokens and a blank, but there are {utterances[0].shape[1]} classes")
    if args.separator not in tokens:
        # flashlight cannot do without one, so both decoders get a class that never wins.
        utterances = [np.insert(scores, len(tokens), -1e4, axis=1) for scores in utterances]
        tokens.append(args.separator)
    task = Task(utterances, read_lexicon(args.lexicon, tokens), args.arpa, tokens.index(args.separator), None)
    return task, FrameSearch(threshold=args.threshold, lm_weight=args.lm_weight, word_score=args.word_score)


def measure(task: Task, ours: FrameDecoder, peer: Peer, search: FrameSearch) -> list[str]:
    theirs = peer.decoder(search)

    def merging_by(merge: str) -> harness.Work:
        merging = search.model_copy(update={"merge": merge})
        return lambda: [ours.decode(scores, merging)[0].score for scores in task.utterances]

    works = [merging_by("history"), merging_by("context")]
    scores = np.array([[best_score(theirs, each) for each in task.utterances], *(work() for work in works)])
    seconds = harness.median_seconds(lambda: [search_only(theirs, each) for each in task.utterances], *works)
    equal = int((abs(scores[0] - scores[1]) < TOLERANCE).sum())
    return [
        *(f"{time * 1e3:.1f}" for time in seconds),
        *(f"{seconds[0] / time:.1f}x" for time in seconds[1:]),
        *(f"{score:.3f}" for score in scores.mean(1)),
        f"{equal}/{len(task.utterances)}",
    ]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    modes = parser.add_subparsers(required=True)
    for load, paths in ((golden, ["folder"]), (real, ["scores", "tokens", "lexicon", "arpa"])):
        mode = modes.add_parser(load.__name__)
        mode.set_defaults(load=load)
        for name in paths:
            mode.add_argument(name, type=Path)
        mode.add_argument("--beams", type=int, nargs="+", default=[100, 500, 2500])
        if load is real:
            mode.add_argument("--limit", type=int, help="decode only so many utterances")
            mode.add_argument("--separator", default="|")
            for name in ("threshold", "lm_weight", "word_score"):
                mode.add_argument(f"--{name.replace('_', '-')}", type=float, default=getattr(FrameSearch(), name))
    return parser.parse_args()


if __name__ == "__main__":
    args = arguments()
    torch.set_num_threads(1)
    task, search = args.load(args)
    ours, peer = our_decoder(task), Peer(task)
    headings = ["Peer, ms", "History, ms", "Context, ms", "History", "Context"]
    headings += ["Peer's score", "History's", "Context's", "Equal scores"]
    print(
        f"\n{harness.hardware()}\n\n{harness.row('Beam', *headings)}\n{harness.row('---', *['---:'] * len(headings))}"
    )
    for beam in args.beams:
        print(harness.row(str(beam), *measure(task, ours, peer, search.model_copy(update={"beam": beam}))), flush=True)
