"""This script sets the default fine-tuning beside `transformers`' Trainer with the recipes of its task guides.

    python benchmarks/fine_tuning.py speech AN4     # the time to a dev WER of 5; the Trainer gets three times as long
    python benchmarks/fine_tuning.py tags WNUT17    # the entity F1; the Trainer gets as long as we take

Times are CPU seconds on one thread, imports included, with the base downloaded and our cache empty. The Trainer
computes in bfloat16 where we do. The second needs `pip install seqeval`, which scores both sides.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jiwer
import psutil
import soundfile
import torch
import transformers

import seqwright
from seqwright.training.fine_tuning import has_fast_bfloat16

WAV2VEC2, DISTILBERT = "facebook/wav2vec2-base-960h", "distilbert/distilbert-base-uncased"
AIM = 5.0  # WER


def ours(files, base, work, settings, is_enough=lambda dev: False):
    """Train with the config that `init` writes, and return the CPU seconds and the last scores on dev."""
    command, config = [sys.executable, "-m", "seqwright"], work / "ours.yaml"
    subprocess.run([*command, "init", *files, "--base-model", f"hf:{base}", "--output", config], check=True)
    own = os.environ | {"SEQWRIGHT_CACHE": str(work / "cache"), "OMP_NUM_THREADS": "1"}
    process = psutil.Popen([*command, "train", config, *(f"--set={each}" for each in settings)], env=own)
    log = work / "runs" / "ours" / "metrics.jsonl"
    seconds, scores = 0.0, []
    while process.status() != psutil.STATUS_ZOMBIE and not (scores and is_enough(scores[-1])):
        time.sleep(1)
        seconds, lines = sum(process.cpu_times()[:2]), log.read_text().split("\n")[:-1] if log.exists() else []
        scores = [record["dev"] for record in map(json.loads, lines) if "dev" in record]
    process.kill()
    process.wait()
    return seconds, scores[-1]


class Deadline(transformers.TrainerCallback):
    def __init__(self, seconds):
        self.seconds, self.step_ends = seconds, []

    def on_step_end(self, args, state, control, **others):
        self.step_ends.append(time.process_time())
        control.should_training_stop |= self.step_ends[-1] > self.seconds


def peer(model, examples, collate, seconds, work, **recipe):
    """Run the Trainer until this process has had so many seconds, and return the time at each step's end."""
    arguments = transformers.TrainingArguments(
        work / "peer", use_cpu=True, bf16=has_fast_bfloat16(), save_strategy="no", disable_tqdm=True, **recipe
    )
    transformers.Trainer(model, arguments, collate, examples, callbacks=[deadline := Deadline(seconds)]).train()
    model.eval()
    return deadline.step_ends


def clips(path):
    lines = [line.split(maxsplit=3) for line in path.read_text().splitlines()]
    return [(soundfile.read(path.parent / file, dtype="float32")[0], text.upper()) for _, file, _, text in lines]


def speech(folder, work, settings):
    files = [folder / "train.lst", folder / "dev.lst"]
    seconds, dev = ours(files, WAV2VEC2, work, settings, lambda dev: dev["wer"] <= AIM)
    print(f"seqwright: dev WER {dev['wer']:.2f} after {seconds:.0f} s", flush=True)
    processor = transformers.AutoProcessor.from_pretrained(WAV2VEC2)
    model = transformers.AutoModelForCTC.from_pretrained(WAV2VEC2, ctc_loss_reduction="mean")
    model.freeze_feature_encoder()  # as its example script does
    # The published weights lack the vector that hides frames, and it is left as the memory was.
    torch.nn.init.uniform_(model.wav2vec2.masked_spec_embed)

    def collate(batch):
        labels = processor.tokenizer.pad([{"input_ids": each["labels"]} for each in batch], return_tensors="pt")
        values = processor.feature_extractor.pad([{"input_values": each["input_values"]} for each in batch])
        ids = labels.input_ids.masked_fill(labels.attention_mask == 0, -100)
        return {**values.convert_to_tensors("pt"), "labels": ids}

    def heard(samples):
        return processor(audio=samples, sampling_rate=16000, return_tensors="pt").input_values

    examples = [
        {"input_values": heard(samples)[0].numpy(), "labels": processor.tokenizer(text).input_ids}
        for samples, text in clips(folder / "train.lst")
    ]
    recipe = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 2, "learning_rate": 1e-5}
    # The guide's gradient checkpointing is left off, as it only costs time here.
    steps = len(peer(model, examples, collate, 3 * seconds, work, warmup_steps=500, max_steps=2000, **recipe))
    samples, texts = zip(*clips(folder / "dev.lst"), strict=True)
    with torch.inference_mode():
        said = [processor.decode(model(heard(each)).logits[0].argmax(1)) for each in samples]
    print(f"Trainer: dev WER {100 * jiwer.wer(list(texts), said):.2f} after {3 * seconds:.0f} s and {steps} steps")


def sentences(path):
    found = [[]]
    for line in path.read_text(encoding="utf-8").split("\n"):
        found[-1].append(line.split("\t")) if line.strip() else found.append([])
    return [tuple(map(list, zip(*each, strict=True))) for each in found if each]


def tags(folder, work, settings):
    from seqeval.metrics import f1_score

    seconds, _ = ours([folder / "train.conll", folder / "dev.conll"], DISTILBERT, work, settings)
    train, test = sentences(folder / "train.conll"), sentences(folder / "test.conll")
    names = sorted({tag for _, own in train for tag in own})
    tokenizer = transformers.AutoTokenizer.from_pretrained(DISTILBERT)

    def example(words, own):
        pieces = tokenizer(words, is_split_into_words=True, truncation=True)
        ids = pieces.word_ids()
        firsts = [-1 if word is None or word in ids[:index] else word for index, word in enumerate(ids)]
        return {**pieces, "labels": [names.index(own[word]) if word >= 0 else -100 for word in firsts]}, firsts

    def tagged(model, words):
        pieces, firsts = example(words, ["O"] * len(words))
        best = model(torch.tensor([pieces["input_ids"]])).logits[0].argmax(1).tolist()
        found = dict(zip(firsts, best, strict=True))
        return [names[found[word]] if word in found else "O" for word in range(len(words))]

    def trained(steps):
        model = transformers.AutoModelForTokenClassification.from_pretrained(DISTILBERT, num_labels=len(names))
        examples = [example(*each)[0] for each in train]
        recipe = {"per_device_train_batch_size": 16, "learning_rate": 2e-5, "weight_decay": 0.01}
        collate = transformers.DataCollatorForTokenClassification(tokenizer)
        return model, peer(model, examples, collate, float("inf"), work, max_steps=steps, **recipe)

    # Its rate falls to zero over its budget, so a trial that it is not charged for finds how many steps fit.
    started = time.process_time()
    _, ends = trained(25)
    steps = round(20 * (seconds - ends[0]) / (ends[24] - ends[4]))
    trial = time.process_time() - started
    model, _ = trained(steps)
    taken, wanted = time.process_time() - trial, [own for _, own in test]
    with torch.inference_mode():
        theirs = f1_score(wanted, [tagged(model, words) for words, _ in test])
    found = seqwright.load(work / "runs" / "ours").predict([" ".join(words) for words, _ in test])
    print(f"seqwright: test F1 {f1_score(wanted, [list(each.value) for each in found]):.3f} after {seconds:.0f} s")
    print(f"Trainer: test F1 {theirs:.3f} after {taken:.0f} s and {steps} steps")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["speech", "tags"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a change to our config")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as work:
        {"speech": speech, "tags": tags}[arguments.task](arguments.folder.resolve(), Path(work), arguments.set)


if __name__ == "__main__":
    main()
