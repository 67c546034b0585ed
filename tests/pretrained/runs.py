"""These short runs cover each way in which a base model can meet an output."""

from tests.toys import write_lines

# The base model, its settings, and the output.
CASES = {
    "frozen speech": ("wav2vec2", {}, "transcript"),
    "speech with its head": ("wav2vec2", {"learn": 2}, "transcript"),
    "whisper": ("whisper", {"seconds": 1}, "text"),
    "whisper's encoder": ("whisper", {}, "classes"),
    "speech with a fresh decoder": ("xls-r", {"learn": "lora", "lora_rank": 2}, "text"),
    "classifier": ("roberta", {}, "classes"),
    "tagger": ("tagger", {}, "tags"),
    "frozen text": ("bert", {"learn": 0, "layers": 2}, "values"),
    "t5": ("t5", {"learn": "lora", "lora_rank": 2}, "text"),
    "bart's decoder": ("bart", {"learn": 0}, "text"),
    "marian": ("marian", {"task": ">>deu<<"}, "text"),
    "frozen series": ("bolt", {}, "classes"),
    "t5's encoder": ("t5", {"task": "count:"}, "tags"),
}


def input_type(name):
    return "audio" if name in ("wav2vec2", "whisper", "xls-r") else "series" if name == "bolt" else "text"


def config(case, toy, base, run_dir, **train):
    name, settings, output = CASES[case]
    kind, data = input_type(name), {"group_by": "id"} if output == "values" or name == "bolt" else {}
    for split in ("train", "dev", "test"):
        data[split] = toy.files(split, kind, output)
        if output == "tags" and not data[split]["output"].exists():
            tags = {"a": "B-A", "b": "B-B"}
            lines = (" ".join(tags.get(word, "O") for word in text.split()) for text in toy.examples[split]["text"])
            write_lines(data[split]["output"], lines)
    own = {"type": "classes", "per": "step"} if output == "tags" else {"type": output}
    own |= {"per": "sequence"} if output == "values" else {}
    own |= {"search": {"beam": 2, "length_allowance": 8, "length_ratio": 0}} if output == "text" else {}
    own |= {"tokenizer": "space", "decoder": {"depth": 1, "heads": 2}} if "fresh decoder" in case else {}
    return {
        "run_dir": run_dir,
        "data": data,
        "inputs": {"x": {"type": kind, "base_model": {"name": base(name), **settings}}},
        "output": own,
        "train": {"steps": 6, "batch_size": 8, "evaluate_every": 3, "warmup": 1, "decay": "none", **train},
    }


def examples(case, toy, count=6):
    return toy.examples["test"][input_type(CASES[case][0])][:count]
