"""This script counts the examples on which a published model says the same in seqwright as in `transformers`.

    python benchmarks/untrained.py AN4/test.lst MULTI30K/test_2016_flickr.en

Both search greedily. `transformers` takes one recording at a time, as padding changes what wav2vec2 hears.
"""

import time
from pathlib import Path

import harness
import soundfile
import torch
import transformers

import seqwright

TASK = "translate English to German:"
LINES_AT_ONCE = 32


def recordings(path):
    return [path.parent / line.split()[1] for line in path.read_text().splitlines()]


def transcripts(name, files):
    processor, is_whisper = transformers.AutoProcessor.from_pretrained(name), "whisper" in name
    model = (transformers.AutoModelForSpeechSeq2Seq if is_whisper else transformers.AutoModelForCTC).from_pretrained(
        name
    )
    for file in files:
        heard = processor(audio=soundfile.read(file, dtype="float32")[0], sampling_rate=16000, return_tensors="pt")
        if is_whisper:
            yield processor.decode(model.generate(**heard)[0], skip_special_tokens=True)
        else:
            yield processor.decode(model(**heard).logits[0].argmax(1))


def translations(name, lines):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model, found = transformers.AutoModelForSeq2SeqLM.from_pretrained(name), {}
    ordered = sorted(lines, key=len)
    for start in range(0, len(lines), LINES_AT_ONCE):
        own = ordered[start : start + LINES_AT_ONCE]
        batch = tokenizer([f"{TASK} {line}" for line in own], padding=True, return_tensors="pt")
        said = tokenizer.batch_decode(model.generate(**batch, max_new_tokens=200), skip_special_tokens=True)
        found |= dict(zip(own, said, strict=True))
    return [found[line] for line in lines]


def compare(name, examples, peer, overrides=()):
    started = time.process_time()
    ours = [each.value for each in seqwright.load(f"hf:{name}", overrides=overrides).predict(examples)]
    between = time.process_time()
    with torch.inference_mode():
        theirs = [each.strip() for each in peer(name, examples)]
    speed = (time.process_time() - between) / (between - started)
    unequal = [pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]]
    print(f"{name}: {len(ours) - len(unequal)} of {len(ours)} are equal, at {speed:.1f} times its speed", flush=True)
    for pair in unequal[:5]:
        print("  ours: {!r}\n  its:  {!r}".format(*pair))


def main():
    parser = harness.parser(__doc__, ["wav2vec2", "whisper", "t5"])
    parser.add_argument("recordings", type=Path)
    parser.add_argument("english", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads[0])
    transformers.logging.set_verbosity_error()
    greedy = "output.search.beam=1"
    if "wav2vec2" in arguments.parts:
        compare("facebook/wav2vec2-base-960h", recordings(arguments.recordings), transcripts)
    if "whisper" in arguments.parts:
        compare("openai/whisper-tiny", recordings(arguments.recordings), transcripts, [greedy])
    if "t5" in arguments.parts:
        lines = arguments.english.read_text(encoding="utf-8").splitlines()
        compare("google-t5/t5-small", lines, translations, [greedy, f"inputs.text.base_model.task='{TASK}'"])


if __name__ == "__main__":
    main()
