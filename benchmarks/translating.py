"""Translating with a trained Transformer, beside its own export to CTranslate2, in float32 and in int8.

    python benchmarks/translating.py runs/multi30k test.en test.de

Both sides go from text to text, with their models loaded. Each searches in its own way, so beams differ now and then.
"""

import statistics
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path

import ctranslate2
import harness
import torch
from sacrebleu import BLEU

from seqwright.export import export_model
from seqwright.files import read_text
from seqwright.inference import Model

BEAM = 4
PRECISIONS = ("float32", "int8")
BATCH_TOKENS = (256, 1024, 4096)  # CTranslate2 is given the quickest of these


def peer(model: Model, folder: Path, texts: list[str], batch_tokens: int) -> Callable[[], list[str]]:
    translator = ctranslate2.Translator(str(folder), intra_threads=torch.get_num_threads())
    architecture, states = model.spec.architecture, model.spec.states
    [name], search = architecture.inputs, architecture.output.search
    source, target, marks = states[name].vocabulary, states["output"].vocabulary, sum(architecture.inputs[name].marks())

    def translate() -> list[str]:
        pieces = [[source.tokens[token] for token in ids] for ids in source.encode(texts)]
        limits = [search.length_allowance + int(search.length_ratio * (len(each) + marks)) for each in pieces]
        results = translator.translate_batch(
            pieces,
            beam_size=BEAM,
            max_batch_size=batch_tokens,
            batch_type="tokens",
            length_penalty=search.length_penalty,
            min_decoding_length=search.min_length,
            max_decoding_length=max(limits),  # it has no limit for each text
        )
        found = (each.hypotheses[0][:limit] for each, limit in zip(results, limits, strict=True))
        return [target.decode([target.ids[piece] for piece in each]) for each in found]

    return translate


def compare(path: Path, exports: Path, precision: str, texts: list[str], references: list[str], rounds: int) -> str:
    """Return a row of the table. The turn that gives the translations also warms both sides up."""
    model = Model.load(path, [f"output.search.beam={BEAM}"], precision=precision)
    peers = [peer(model, exports / precision, texts, tokens) for tokens in BATCH_TOKENS]
    works = [lambda: [each.value for each in model.predict(texts)], min(peers, key=harness.seconds)]
    found = [work() for work in works]
    times = [[harness.seconds(work) for work in works] for _ in range(rounds)]
    own, theirs = map(statistics.median, zip(*times, strict=True))
    scores = [f"{BLEU(force=True).corpus_score(each, [references]).score:.2f}" for each in found]
    same = statistics.mean(a == b for a, b in zip(*found, strict=True))
    cells = [precision, str(torch.get_num_threads()), f"{own:.2f}", f"{theirs:.2f}", f"{theirs / own:.2f}x"]
    return f"| {' | '.join([*cells, *scores])} | {same:.1%} |"


def main() -> None:
    parser = harness.parser(__doc__)
    for name in ("model", "source", "reference"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    texts, references = (read_text(path).removesuffix("\n").split("\n") for path in (args.source, args.reference))
    with tempfile.TemporaryDirectory() as folder:
        for precision in PRECISIONS:
            export_model(Model.load(args.model), "ctranslate2", Path(folder, precision), quantization=precision)
        print(f"\nBeam {BEAM}, {len(texts):,} texts. {harness.hardware()}, CTranslate2 {ctranslate2.__version__}\n")
        print("| Precision | Threads | Ours, s | Peer, s | Speed-up | Our BLEU | Peer's BLEU | Lines equal |")
        print("|---|" + "---:|" * 7)
        for count, precision in product(args.threads, PRECISIONS):
            torch.set_num_threads(count)
            print(compare(args.model, Path(folder), precision, texts, references, args.rounds), flush=True)


if __name__ == "__main__":
    main()
