"""Transcribing one long recording with Whisper, beside faster-whisper in int8 with the same weights.

    pip install faster-whisper
    python benchmarks/transcribing.py test.lst dev.lst

The English clips of the lists are joined until the length is reached. Both sides go from the file to its text, with
their models loaded. Both are told the language and the beam, and keep their other defaults. `predict` also times the
words, which faster-whisper is not asked to. The peer is its batched pipeline, which on a CPU too is quicker than its
plain `transcribe`. The WER is after Whisper's English normaliser.
"""

import tempfile
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import faster_whisper
import harness
import soundfile
import torch
from ctranslate2.converters import TransformersConverter
from huggingface_hub import snapshot_download

from seqwright.inference import Model
from seqwright.outputs.metrics.normalization import NORMALIZED_WER, whisper_english
from seqwright.pretrained.tokenizer import SPELLINGS_FILE

Transcribe = Callable[[Path], str]


def join(lists: list[Path], seconds: float, path: Path) -> str:
    """Write the recording, and return what is said in it."""
    lines = [(each.parent, line.split()) for each in lists for line in each.read_text(encoding="utf-8").splitlines()]
    clips = [(folder / fields[1], fields[3:]) for folder, fields in lines]
    rate, words = soundfile.info(clips[0][0]).samplerate, []
    with soundfile.SoundFile(path, "w", rate, 1, "PCM_16") as joined:
        for clip, said in cycle(clips):
            if joined.frames >= seconds * rate:
                break
            joined.write(soundfile.read(clip)[0])
            words += said
    return " ".join(words)


def ours(base: Path, precision: str, beam: int) -> Transcribe:
    model = Model.load(base, [f"output.search.beam={beam}", "output.search.language=en"], precision=precision)
    return lambda path: model.predict([path])[0].value


def peer(folder: Path, beam: int, plain: bool) -> Transcribe:
    model = faster_whisper.WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=torch.get_num_threads())
    model = model if plain else faster_whisper.BatchedInferencePipeline(model)
    return lambda path: "".join(each.text for each in model.transcribe(str(path), language="en", beam_size=beam)[0])


def measured(transcribe: Transcribe, short: Path, long: Path) -> tuple[float, str]:
    """Return the time for the `long` recording and its text, after a warm-up on the `short` one."""
    transcribe(short)
    texts = []
    return harness.seconds(lambda: texts.append(transcribe(long))), texts[0]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("lists", type=Path, nargs="+")
    parser.add_argument("--model", default="openai/whisper-base", help="on Hugging Face")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--beam", type=int, default=5, help="faster-whisper's default is 5, and that of `predict` 1")
    parser.add_argument("--precisions", nargs="+", default=["int8", "float32"], help="of `predict`")
    parser.add_argument("--plain", action="store_true", help="take faster-whisper's plain `transcribe`")
    args = parser.parse_args()
    base = Path(snapshot_download(args.model, allow_patterns=["*.json", "*.txt", "*.safetensors"]))
    normalizer = whisper_english((base / SPELLINGS_FILE).read_bytes())

    with tempfile.TemporaryDirectory() as folder:
        converted, short, long = (Path(folder, name) for name in ("converted", "short.wav", "long.wav"))
        TransformersConverter(str(base), copy_files=["tokenizer.json", "preprocessor_config.json"]).convert(converted)
        join(args.lists, 1, short)
        said = join(args.lists, 60 * args.minutes, long)
        print(f"\n{args.model}, beam {args.beam}, {soundfile.info(long).duration:.0f} s of speech.", end=" ")
        print(f"{harness.hardware()}, faster-whisper {faster_whisper.__version__}\n")
        print("| Transcriber | Threads | Seconds | Speed-up | WER |\n|---|---:|---:|---:|---:|")
        for count in args.threads:
            torch.set_num_threads(count)
            found = {"faster-whisper int8": measured(peer(converted, args.beam, args.plain), short, long)}
            found |= {f"`predict` {own}": measured(ours(base, own, args.beam), short, long) for own in args.precisions}
            theirs = found["faster-whisper int8"][0]
            for name, (seconds, text) in found.items():
                errors = normalizer.score([text], [said])[NORMALIZED_WER]
                print(f"| {name} | {count} | {seconds:.1f} | {theirs / seconds:.2f}x | {errors:.1f} |", flush=True)


if __name__ == "__main__":
    main()
