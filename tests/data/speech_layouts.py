"""These functions lay the same utterances out as each kind of speech corpus."""

import csv
import gzip
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import soundfile

RATE = 16_000


class Said(NamedTuple):
    speaker: str
    id: str
    samples: np.ndarray  # of int16, for a whole number of milliseconds
    text: str


def made_up(count=12, first=0):
    random, words = np.random.default_rng(first), ["one", "two", "three", "four", "five", "six"]
    return [
        Said(
            f"{10 + n // 3}",
            f"{10 + n // 3}-7-{n:04}",
            random.integers(-9000, 9000, 16 * (400 + 7 * n), dtype=np.int16),
            " ".join(words[n // 6**place % 6] for place in range(3)),
        )
        for n in range(first, first + count)
    ]


def write(path, lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    content = "".join(f"{line}\n" for line in lines).encode()
    Path(path).write_bytes(gzip.compress(content) if str(path).endswith(".gz") else content)
    return Path(path)


def sound(path, samples):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)
    return Path(path)


def joined(path, utterances):
    """Write one long recording with pauses, and return the start and the end of each utterance in seconds."""
    pause = np.zeros(RATE // 4, np.int16)
    sound(path, np.concatenate([part for each in utterances for part in (pause, each.samples)]))
    ends = np.cumsum([len(pause) + len(each.samples) for each in utterances]).tolist()
    return [((end - len(each.samples)) / RATE, end / RATE) for each, end in zip(utterances, ends, strict=True)]


def listing(root, split, utterances):
    paths = [sound(root / "wav" / f"{each.id}.wav", each.samples) for each in utterances]
    write(
        root / f"{split}.lst",
        [f"{each.id} wav/{path.name} 0 {each.text}" for each, path in zip(utterances, paths, strict=True)],
    )


def kaldi(root, split, utterances):
    spans, folder = joined(root / "audio" / f"{split}.flac", utterances), root / "data" / split
    write(folder / "wav.scp", [f"rec audio/{split}.flac"])
    write(
        folder / "segments",
        [f"{each.id} rec {start} {end}" for each, (start, end) in zip(utterances, spans, strict=True)],
    )
    write(folder / "text", [f"{each.id} {each.text}" for each in reversed(utterances)])
    write(folder / "utt2spk", [f"{each.id} {each.speaker}" for each in utterances])
    write(root / "data" / "lang_test" / "words.txt", ["<eps> 0"])


def librispeech(root, split, utterances):
    for speaker in {each.speaker for each in utterances}:
        folder, own = (
            root / "LibriSpeech" / f"{split}-clean" / speaker / "7",
            [each for each in utterances if each.speaker == speaker],
        )
        write(folder / f"{speaker}-7.trans.txt", [f"{each.id} {each.text}" for each in own])
        for each in own:
            sound(folder / f"{each.id}.flac", each.samples)
    write(root / "LibriSpeech" / "README.TXT", ["about"])


def lj_speech(root, split, utterances):
    write(root / split / "metadata.csv", [f'{each.id}|"1, 2"|{each.text}' for each in utterances])
    for each in utterances:
        sound(root / split / "wavs" / f"{each.id}.wav", each.samples)


def prompts(root, split, utterances):
    lines = [f"{each.speaker}/{each.id[-1]}{each.id[-2]}: {each.text}" for each in utterances]
    write(root / split / "sounds-en.txt.gz", ["; a comment", "", *lines, "gone: no such recording"])
    for each in utterances:
        sound(root / split / each.speaker / f"{each.id[-1]}{each.id[-2]}.wav", each.samples)


def common_voice(root, split, utterances):
    rows = [
        f"{each.speaker}\t{sound(root / 'en/clips' / f'{each.id}.wav', each.samples).name}\t{each.text}\t2\ten"
        for each in utterances
    ]
    for name in (split, "validated", "other"):
        write(root / "en" / f"{name}.tsv", ["client_id\tpath\tsentence\tup_votes\tlocale", *rows])


def nemo(root, split, utterances):
    spans = joined(root / split / "all.wav", utterances)
    rows = [
        {"audio_filepath": f"{split}/all.wav", "offset": start, "duration": end - start, "text": each.text}
        for each, (start, end) in zip(utterances, spans, strict=True)
    ]
    write(root / f"{split}_manifest.json", map(json.dumps, rows))


def _lhotse_entries(root, split, utterances):
    spans = joined(path := root / f"{split}.wav", utterances)
    source = {"type": "file", "channels": [0], "source": str(path.absolute())}
    recording = {"id": "rec", "sources": [source], "sampling_rate": RATE, "duration": spans[-1][1]}
    return recording, [
        {"id": each.id, "recording_id": "rec", "start": start, "duration": end - start, "channel": 0}
        | {"text": each.text, "speaker": each.speaker}
        for each, (start, end) in zip(utterances, spans, strict=True)
    ]


def lhotse(root, split, utterances):
    recording, supervisions = _lhotse_entries(root, split, utterances)
    write(root / f"toy_recordings_{split}.jsonl.gz", [json.dumps(recording)])
    write(root / f"toy_supervisions_{split}.jsonl.gz", map(json.dumps, supervisions))


def lhotse_cuts(root, split, utterances):
    recording, supervisions = _lhotse_entries(root, split, utterances)
    cuts = [
        {"id": f"cut-{each['id']}", "start": each["start"] - 0.125, "duration": each["duration"] + 0.125, "channel": 0}
        | {"supervisions": [each | {"start": 0.125}], "recording": recording, "type": "MonoCut"}
        for each in supervisions
    ]
    write(root / f"cuts_{split}.jsonl.gz", map(json.dumps, cuts))


def audio_folder(root, split, utterances, shared=False):
    paths = [sound(root / "data" / split / f"{each.id}.wav", each.samples) for each in utterances]
    metadata = (root if shared else paths[0].parent) / "metadata.csv"
    header = [] if metadata.exists() else [("file_name", "transcription")]
    rows = [(path.relative_to(metadata.parent), each.text) for each, path in zip(utterances, paths, strict=True)]
    with metadata.open("a", newline="") as file:
        csv.writer(file).writerows(header + rows)


def audio_folder_with_one_table(root, split, utterances):
    audio_folder(root, split, utterances, shared=True)


def parquet_shards(root, split, utterances):
    rows = [
        {"file": f"/gone/{each.id}.flac", "text": each.text, "speaker_id": each.speaker}
        | {"audio": {"bytes": sound(root / "data" / ".clip.flac", each.samples).read_bytes(), "path": None}}
        for each in utterances
    ]
    for number, own in enumerate((rows[: len(rows) // 2], rows[len(rows) // 2 :])):
        pyarrow.parquet.write_table(pa.Table.from_pylist(own), root / "data" / f"{split}-0000{number}-of-00002.parquet")
    write(root / "README.md", ["about"])


def texts_beside(root, split, utterances):
    for each in utterances:
        write(sound(root / split / each.speaker / f"{each.id}.wav", each.samples).with_suffix(".txt"), [each.text])


def _clock(seconds, mark):
    return f"{int(seconds // 3600):02}:{int(seconds // 60 % 60):02}:{seconds % 60:06.3f}".replace(".", mark)


def subrip(root, split, utterances):
    pairs = enumerate(zip(utterances, joined(root / split / "talk.wav", utterances), strict=True), 1)
    cues = [
        f"{n}\n{_clock(start, ',')} --> {_clock(end, ',')}\n<i>{each.text.replace(' ', chr(10), 1)}</i>\n"
        for n, (each, (start, end)) in pairs
    ]
    write(root / split / "talk.srt", cues)


def webvtt(root, split, utterances):
    pairs = zip(utterances, joined(root / split / "talk.wav", utterances), strict=True)
    cues = [
        f"cue {each.id}\n{_clock(start, '.')} --> {_clock(end, '.')} align:start\n"
        f"<v {each.speaker}>{each.text}\n\nNOTE no speech\n"
        for each, (start, end) in pairs
    ]
    write(root / split / "talk.en.vtt", ["WEBVTT\n", *cues])


WITH_SPEAKERS = [kaldi, librispeech, common_voice, lhotse, lhotse_cuts, parquet_shards, webvtt]
LAYOUTS = [listing, *WITH_SPEAKERS, nemo, audio_folder, audio_folder_with_one_table, texts_beside, subrip]
LAYOUTS += [lj_speech, prompts]
