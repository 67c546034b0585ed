"""The commands of the README, the tutorials and the guides run as they are written, on stand-in data."""

import gzip
import re
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from seqwright.pretrained import hub
from tests.test_docs import ROOT, page
from tests.toys import write_lines

TUTORIALS = ("transcribe", "translate", "forecast", "classify-sensors", "tag-text", "serve")
TINY_BASES = {
    "hf:openai/whisper-tiny": "whisper",
    "hf:openai/whisper-base": "whisper",
    "hf:facebook/wav2vec2-base-960h": "wav2vec2",
    "hf:google-t5/t5-small": "t5",
    "hf:amazon/chronos-bolt-small": "bolt",
    "hf:sentence-transformers/all-MiniLM-L6-v2": "bert",
    "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english": "classifier",
}
# The page's `python` is the one that runs the tests, and `curl` fails on an error of the server.
SHELL = f"""set -e
python() {{ {shlex.quote(sys.executable)} "$@"; }}
curl() {{ command curl --silent --fail-with-body --noproxy '*' "$@"; }}
"""


def commands_of(text):
    """Write the files that a page names in their first line, and give each command with the output that it shows."""
    text = re.sub(r"^## Get the data\n.*?(?=^## )", "", text, flags=re.DOTALL | re.MULTILINE)
    blocks = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    for (language, block), (next_language, following) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if named := re.match(r"# (\w+\.(yaml|py))\n", block):
            Path(named[1]).write_text(block)
        elif language == "sh":
            *first, last = block.replace("\\\n", "").splitlines()
            yield from ((line, "") for line in first)
            yield last, following if next_language == "text" else ""


@pytest.fixture
def follow(cli, monkeypatch):
    """Run a page's commands. One whose shown output has an error must end in that error, and all others succeed."""

    def run(commands, port=None):
        for line, shown in commands:
            program, *arguments = shlex.split(line, comments=True)
            if program != "seqwright":
                script = SHELL + line.replace("localhost:8000", f"localhost:{port}")
                done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=120)
                assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
            elif arguments[0] == "serve":
                serve(arguments, commands)
            else:
                status, _, said = cli(*arguments, *["--set=train.steps=2"] * (arguments[0] in ("train", "backtest")))
                errors = [re.findall(r"^error\[.*?\]", each, re.MULTILINE) for each in (shown, said)]
                assert (status, errors[1]) == (int(bool(errors[0])), errors[0]), f"{line}\n{said}"

    def serve(arguments, later_commands):
        from seqwright.serving.server import Server

        answer = Server.run

        def answer_later_commands(server, sockets):
            (thread := threading.Thread(target=answer, args=(server, sockets), daemon=True)).start()
            try:
                run(later_commands, sockets[0].getsockname()[1])
            finally:
                server.should_exit = True
                thread.join()

        monkeypatch.setattr(Server, "run", answer_later_commands)
        monkeypatch.setattr("gc.freeze", lambda: None)
        status, _, said = cli(*arguments, "--port=0")
        assert status == 0, said

    def follow_page(text):
        commands = list(commands_of(text))
        assert len(commands) >= 3
        run(iter(commands))

    return follow_page


def speech_files(toy, folder=Path()):
    for split in ("train", "dev", "test"):
        texts = toy.path(split, "text-in").read_text().splitlines()
        pairs = zip(toy.examples[split]["audio"], texts, strict=True)
        write_lines(folder / f"{split}.lst", [f"{path.stem} {path} 0 {text}" for path, text in pairs])
    shutil.copy(toy.examples["test"]["audio"][0], "meeting.wav")
    write_lines(Path("meeting.txt"), texts[:1])
    words = ["-1.0\t</s>", "-99\t<s>", *(f"-0.7\t{word}" for word in "abcd")]
    write_lines(Path("news.arpa"), ["\\data\\", "ngram 1=6", "", "\\1-grams:", *words, "", "\\end\\"])


def translation_files(toy, folder=Path(), test="test"):
    for split, name in (("train", "train"), ("dev", "val"), ("test", test)):
        shutil.copy(toy.path(split, "text-in"), folder / f"{name}.en")
        shutil.copy(toy.path(split, "text-out"), folder / f"{name}.de")


def dl4j_files(toy):
    for split in ("train", "test"):
        labels = toy.path(split, "classes-out").read_text().splitlines()
        for role in ("features", "labels"):
            Path(split, role).mkdir(parents=True)
        for index, (rows, label) in enumerate(zip(toy.examples[split]["series"], labels, strict=True)):
            np.savetxt(f"{split}/features/{index}.csv", rows, "%.2f", ",")
            write_lines(Path(f"{split}/labels/{index}.csv"), [len(label) - 3])


def tutorial_files(toy):
    """Write what the sections "Get the data" leave behind, with the same names and columns but little content."""
    for folder in ("an4", "multi30k", "competitions", "charts", "wnut17"):
        Path(folder).mkdir()
    speech_files(toy, Path("an4"))
    shutil.copy("meeting.wav", "clip.wav")
    translation_files(toy, Path("multi30k"), "test_2016_flickr")
    for path in Path("multi30k").glob("train.??"):
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))

    random = np.random.default_rng(0)
    for split, months in (("train", range(100)), ("test", range(100, 118))):
        dates = (np.datetime64("1980-01") + np.array(months)).astype("datetime64[D]")
        rows = [f"N{name},{date},{random.integers(100, 200)}" for name in range(1880, 1901, 4) for date in dates]
        write_lines(Path(f"competitions/m3_monthly_{split}.csv"), ["unique_id,ds,y", *rows])
        rows = [f"{row // 60},{random.normal():.3f},{row // 60 % 2 + 1}" for row in range(60 * 24)]
        write_lines(Path(f"charts/{split}.csv"), ["id,value,label", *rows])
    for split in ("train", "dev", "test"):
        sentences = [text.split() for text in toy.path(split, "text-out").read_text().splitlines()]
        lines = ["".join(f"{word}\t{'B-person' if word == 'one' else 'O'}\n" for word in each) for each in sentences]
        write_lines(Path(f"wnut17/{split}.conll"), lines)


@pytest.fixture
def tiny_bases(monkeypatch, tmp_path):
    """Stand tiny random models in for those on Hugging Face."""
    from tests.pretrained import tiny

    def snapshot(name, revision, download):
        folder = tmp_path / "bases" / TINY_BASES[name]
        return folder if folder.exists() else tiny.save(folder.name, folder)

    monkeypatch.setattr(hub, "_snapshot", snapshot)


@pytest.mark.skipif(not shutil.which("curl"), reason="the last tutorial needs curl")
def test_the_tutorials_run_one_after_another(follow, here, toy, tiny_bases):
    assert {path.stem for path in ROOT.glob("docs/tutorials/*.md")} == set(TUTORIALS)
    tutorial_files(toy)
    for name in TUTORIALS:
        follow(page(f"tutorials/{name}.md"))


def test_the_readmes_commands_with_no_training_run(follow, here, toy, tiny_bases):
    shutil.copy(toy.examples["test"]["audio"][0], "talk.wav")
    write_lines(Path("news.en"), ["one two"])
    write_lines(Path("sales.csv"), ["month,sales", *(f"2024-{month:02},{month}" for month in range(1, 13))])
    [section] = re.findall(r"^## With no training\n.*?(?=^## )", page("../README.md"), re.DOTALL | re.MULTILINE)
    follow(re.sub(r"^pip install.*\n", "", section, flags=re.MULTILINE))


GUIDES = {"guides/speech.md": speech_files, "guides/translation.md": translation_files, "migrating/dl4j.md": dl4j_files}


@pytest.mark.parametrize("guide", GUIDES)
def test_the_commands_of_a_guide_run(follow, here, toy, guide):
    GUIDES[guide](toy)
    follow(page(guide))
