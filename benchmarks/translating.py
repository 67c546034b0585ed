"""Translating with a trained Transformer, beside its own export to CTranslate2.

    python benchmarks/translating.py runs/multi30k test.en test.de

Both sides go from text to text, with their models loaded. Each searches in its own way, so beams differ now and then.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import ctranslate2
import harness
import torch
from sacrebleu import BLEU

from seqwright.export import export_model
from seqwright.files import read_text
from seqwright.inference import Model

BEAM = 4
BATCH_TOKENS = (256, 1024, 4096)  # CTranslate2 is given the quickest of these


def ours(path: Path, beam: int, texts: list[str]) -> Callable[[], list[str]]:
    model = Model.load(path, [f"output.search.beam={beam}"])
    return lambda: [each.value for each in model.predict(texts)]


def peer(model: Model, folder: Path, beam: int, texts: list[str], batch_tokens: int = 1024) -> Callable[[], list[str]]:
    translator = ctranslate2.Translator(str(folder), intra_threads=torch.get_num_threads())
    architecture, states = model.spec.architecture, model.spec.states
    [name], search = architecture.inputs, architecture.output.search
    source, target, marks = states[name].vocabulary, states["output"].vocabulary, sum(architecture.inputs[name].marks())

    def translate() -> list[str]:
        pieces = [[source.tokens[token] for token in ids] for ids in source.encode(texts)]
        limits = [search.length_allowance + int(search.length_ratio * (len(each) + marks)) for each in pieces]
        results = translator.translate_batch(
            pieces,
            beam_size=beam,
            max_batch_size=batch_tokens,
            batch_type="tokens",
            length_penalty=search.length_penalty,
            min_decoding_length=search.min_length,
            max_decoding_length=max(limits),  # it has no limit for each text
        )
        found = (each.hypotheses[0][:limit] for each, limit in zip(results, limits, strict=True))
        return [target.decode([target.ids[piece] for piece in each]) for each in found]

    return translate


def compare_quality(path: Path, model: Model, exports: Path, texts: list[str], references: list[str]) -> None:
    print("| Beam | Translator | BLEU | Same as `predict` |\n|---:|---|---:|---:|")
    for beam in (1, BEAM):
        found = {"`predict`": ours(path, beam, texts)()}
        found |= {f"CTranslate2 {each}": peer(model, exports / each, beam, texts)() for each in ("float32", "int8")}
        for name, translations in found.items():
            same = sum(a == b for a, b in zip(translations, found["`predict`"], strict=True)) / len(texts)
            bleu = BLEU(force=True).corpus_score(translations, [references]).score
            print(f"| {beam} | {name} | {bleu:.2f} | {same:.1%} |", flush=True)


def compare_speed(path: Path, model: Model, exports: Path, texts: list[str], threads: list[int], rounds: int) -> None:
    print(f"\nBeam {BEAM}, {len(texts):,} texts. {harness.hardware()}, CTranslate2 {ctranslate2.__version__}\n")
    print("| Threads | `predict`, s | CTranslate2 float32, s | Share of its speed |\n|---:|---:|---:|---:|")
    for count in threads:
        torch.set_num_threads(count)
        peers = [peer(model, exports / "float32", BEAM, texts, tokens) for tokens in BATCH_TOKENS]
        own, *theirs = harness.median_seconds(ours(path, BEAM, texts), *peers, rounds=rounds)
        print(f"| {count} | {own:.2f} | {min(theirs):.2f} | {min(theirs) / own:.2f} |", flush=True)


def main() -> None:
    parser = harness.parser(__doc__)
    for name in ("model", "source", "reference"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    texts, references = (read_text(path).removesuffix("\n").split("\n") for path in (args.source, args.reference))
    model = Model.load(args.model)
    torch.set_num_threads(max(args.threads))
    with tempfile.TemporaryDirectory() as folder:
        for quantization in ("float32", "int8"):
            export_model(model, "ctranslate2", Path(folder, quantization), quantization=quantization)
        compare_quality(args.model, model, Path(folder), texts, references)
        compare_speed(args.model, model, Path(folder), texts, args.threads, args.rounds)


if __name__ == "__main__":
    main()
