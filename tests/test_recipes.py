"""Each recipe's script converts a tiny download in upstream's format, and each config passes on the real data."""

import re
import shutil
import subprocess
import sys
import tarfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.io import savemat

RECIPES = Path(__file__).parents[1] / "recipes"
# The test data keeps numbered files in archives. Each is unpacked where the recipe's script writes them.
ARCHIVES = {
    "storms": ("hurdat2/numbered.tar.gz", "hurdat2/numbered"),
    "control": ("synthetic_control/dl4j_split.tar.gz", "synthetic_control/dl4j"),
    "chorales": ("jsb_chorales/jsb_chorales.tar.gz", "jsb_chorales"),
}
STORMS_HEADER = (
    "name,year,month,day,hour,lat,long,status,category,wind,pressure,"
    "tropicalstorm_force_diameter,hurricane_force_diameter"
)


def run(recipe, *options, recipes=RECIPES):
    command = [sys.executable, recipes / recipe / "prepare.py", "download", *options]
    return subprocess.run(command, capture_output=True, text=True)


def prepare(recipe):
    result = run(recipe, "--output", "out")
    assert (result.returncode, result.stderr) == (0, "")


def write(name, lines):
    path = Path("download", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def read(name):
    return Path("out", name).read_text().splitlines()


def names(folder):
    return sorted(path.name for path in Path("out", folder).iterdir())


def write_ts(name, train, test):
    for split, lines in {"TRAIN": train, "TEST": test}.items():
        write(f"{name}_{split}.ts", ["#A comment: with a colon", f"@problemName {name}", "@data", *lines])


def download_vowels():
    def utterance(frames, label):
        return ":".join([*(",".join(f"{channel}.{frame}" for frame in frames) for channel in range(12)), label])

    write_ts("JapaneseVowels", [utterance([1, 2], "1"), utterance([3], "9")], [utterance([4], "5")])


def download_control():
    write_ts("SyntheticControl", ["-0.5,1.25:1", "2,3:6"], ["4,5E-4:2"])
    write("synthetic_control.data", ("  ".join(f"{chart}.{step:02}" for step in range(60)) for chart in range(600)))


def storm(name, start, hours):
    """It moves a tenth of a degree north, and two tenths west, in an hour."""
    for hour in hours:
        time = datetime.fromisoformat(start) + timedelta(hours=hour)
        position = f"{10 + hour / 10:g},{-40 - hour / 5:g}"
        yield f"{name},{time.year},{time.month},{time.day},{time.hour},{position},hurricane,1,{70 + hour},990,NA,NA"


def download_storms():
    day = [0, 6, 12, 18, 24, 30]
    ana = list(storm("Ana", "2015-05-01", [0, 3, 6, 6, 12, 18, 24, 30, 36]))
    ana[3] = ana[3].replace("10.6", "55.5")  # a landfall in the same hour
    write(
        "storms.csv",
        [
            STORMS_HEADER,
            *storm("Early", "1979-08-01", day),
            *storm("Gap", "1980-08-01", [*day, *(hour + 42 for hour in day)]),
            *storm("Brief", "1980-09-01", day[:5]),
            *storm("Zeta", "2014-12-31T18:00", day),
            *ana,
            *storm("Ida", "2024-08-01", day),
        ],
    )


def download_chorales():
    def cells(*pieces):
        array = np.empty((1, len(pieces)), object)
        for number, keys in enumerate(pieces):
            array[0, number] = np.eye(88)[keys]
        return array

    Path("download").mkdir()
    rolls = {"traindata": cells([0, 5, 87], [1, 2]), "validdata": cells([3, 4]), "testdata": cells([6, 7])}
    savemat("download/JSB_Chorales.mat", rolls)


def download_an4():
    train = [("mzzz", "an1"), *(("faaa", f"cen{number}") for number in range(100))]
    write("etc/an4_train.transcription", (f"<s> GO {name.upper()} </s> ({name}-{who}-b)" for who, name in train))
    write("etc/an4_test.transcription", ["RUBOUT G (an7-fbbb-b)"])
    write("LICENSE", ["Any purpose."])
    for folder, utterances in {"an4_clstk": train, "an4test_clstk": [("fbbb", "an7")]}.items():
        for who, name in utterances:
            path = Path("download/wav", folder, who, f"{name}-{who}-b.wav")
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, np.full(200 * len(name), 0.25), 16000)


def download_competitions():
    """Each set has one series, of three values and a horizon of two."""
    package = [
        "from types import SimpleNamespace as Made",
        "Tourism = M3 = Made(subset=lambda kind: [Made(sn='N1', x=[1, 2, 3], xx=[4, 5])])",
    ]
    write("fcompdata/__init__.py", package)


DOWNLOADS = {
    "an4": download_an4,
    "chorales": download_chorales,
    "competitions": download_competitions,
    "control": download_control,
    "storms": download_storms,
    "vowels": download_vowels,
}


def test_vowels_get_a_row_for_each_frame_and_ids_that_no_split_shares(here):
    download_vowels()
    prepare("vowels")

    def row(id, frame, label):
        return ",".join([id, *(f"{channel}.{frame}" for channel in range(12)), label])

    header = "id,c1,c2,c3,c4,c5,c6,c7,c8,c9,c10,c11,c12,label"
    assert read("train.csv") == [header, row("0", 1, "1"), row("0", 2, "1"), row("1", 3, "9")]
    assert read("test.csv") == [header, row("2", 4, "5")]


def test_control_charts_come_in_both_splits(here):
    download_control()
    prepare("control")
    assert read("train.csv") == ["id,value,label", "0,-0.5,1", "0,1.25,1", "1,2,6", "1,3,6"]
    assert read("test.csv") == ["id,value,label", "2,4,2", "2,5E-4,2"]
    charts = []
    for split, count in {"train": 450, "test": 150}.items():
        assert len(names(f"dl4j/{split}/features")) == len(names(f"dl4j/{split}/labels")) == count
        for number in range(count):
            values = [float(line) for line in read(f"dl4j/{split}/features/{number}.csv")]
            charts.append(chart := int(values[0]))
            assert values == [float(f"{chart}.{step:02}") for step in range(60)]
            assert read(f"dl4j/{split}/labels/{number}.csv") == [str(chart // 100)]
    assert sorted(charts) == list(range(600))
    assert charts[:4] + charts[-4:] == [330, 521, 185, 218, 156, 5, 594, 451]  # Java's shuffle with the example's seed


def test_storms_are_split_by_season_cut_at_gaps_and_given_their_targets(here):
    download_storms()
    prepare("storms")
    header = "id,time,lat,lon,wind,pressure,dlat_6h,dlon_6h,lat_24h,lon_24h"
    first = "10.6,-41.2,76,990,0.6,-1.2,13.0,-46.0"
    assert read("train.csv") == [
        header,
        f"1980-GAP,1980-08-01T06:00,{first}",
        "1980-GAP-2,1980-08-03T00:00,14.8,-49.6,118,990,0.6,-1.2,17.2,-54.4",
        f"2014-ZETA,2015-01-01T00:00,{first}",
    ]
    assert read("dev.csv") == [
        header,
        f"2015-ANA,2015-05-01T06:00,{first}",
        "2015-ANA,2015-05-01T12:00,11.2,-42.4,82,990,0.6,-1.2,13.6,-47.2",
    ]
    assert read("test.csv") == [header, f"2024-IDA,2024-08-01T06:00,{first}"]
    assert names("numbered/train/features") == names("numbered/train/labels") == ["0.csv", "1.csv", "2.csv"]
    assert read("numbered/dev/features/0.csv") == ["10.6,-41.2,76,990,0.6,-1.2", "11.2,-42.4,82,990,0.6,-1.2"]
    assert read("numbered/dev/labels/0.csv") == ["13.0,-46.0", "13.6,-47.2"]


def test_a_competitions_horizon_goes_on_where_its_history_ends(here):
    download_competitions()
    prepare("competitions")
    assert read("tourism_quarterly_train.csv")[::3] == ["unique_id,ds,y", "N1,1980-07-01,3"]
    assert read("tourism_quarterly_test.csv")[1:] == ["N1,1980-10-01,4", "N1,1981-01-01,5"]


def test_chorales_are_labelled_with_the_next_frame(here):
    download_chorales()
    prepare("chorales")
    pieces = {("train", 0): [0, 5, 87], ("train", 1): [1, 2], ("dev", 0): [3, 4], ("test", 0): [6, 7]}
    for (split, number), keys in pieces.items():
        frames = [",".join("1" if column == key else "0" for column in range(88)) for key in keys]
        assert read(f"{split}/features/{number}.csv") == frames[:-1]
        assert read(f"{split}/labels/{number}.csv") == frames[1:]


def test_an4_sets_its_first_speakers_aside_and_no_longer_needs_the_download(here):
    download_an4()
    prepare("an4")
    recording = Path("download/wav/an4test_clstk/fbbb/an7-fbbb-b.wav").read_bytes()
    shutil.rmtree("download")
    assert read("train.lst") == ["an1-mzzz-b audio/train/an1-mzzz-b.wav 37.50 go an1"]
    assert read("test.lst") == ["an7-fbbb-b audio/test/an7-fbbb-b.wav 37.50 rubout g"]
    assert read("dev.lst")[2] == "cen10-faaa-b audio/dev/cen10-faaa-b.wav 62.50 go cen10"
    assert len(read("dev.lst")) == len(names("audio/dev")) == 100
    assert Path("out/audio/test/an7-fbbb-b.wav").read_bytes() == recording
    assert read("LICENSE") == ["Any purpose."]


@pytest.mark.parametrize("recipe", sorted(path.parent.name for path in RECIPES.glob("*/prepare.py")))
def test_a_script_writes_where_its_configs_read(here, recipe):
    shutil.copytree(RECIPES / recipe, here / recipe, ignore=shutil.ignore_patterns("runs"))
    shutil.copy(RECIPES / "conversion.py", here)
    DOWNLOADS[recipe]()
    assert run(recipe, recipes=here).returncode == 0
    for config in (here / recipe).glob("*.yaml"):
        paths = re.findall(r"\.\./data/[^\s,}]+", config.read_text())
        assert paths and all((config.parent / path.replace("%d", "0")).exists() for path in paths)


def cut(content):
    return content[:-20]


@pytest.mark.parametrize(
    ("recipe", "name", "damage", "code", "line"),
    [
        ("vowels", "JapaneseVowels_TEST.ts", None, "missing-file", ""),
        ("vowels", "JapaneseVowels_TRAIN.ts", cut, "malformed-line", ":5"),
        ("vowels", "JapaneseVowels_TEST.ts", lambda _: b"@data\n", "no-examples", ""),
        ("control", "synthetic_control.data", cut, "malformed-line", ":600"),
        ("control", "synthetic_control.data", lambda content: content.split(b"\n", 1)[1], "unequal-counts", ""),
        ("storms", "storms.csv", lambda _: b"404: Not Found", "unreadable-file", ""),
        ("storms", "storms.csv", lambda content: content.replace(b"990", b"NA"), "malformed-line", ":2"),
        ("chorales", "JSB_Chorales.mat", cut, "unreadable-file", ""),
        ("an4", "etc/an4_test.transcription", lambda _: b"RUBOUT G\n", "malformed-line", ":1"),
        ("an4", "wav/an4_clstk/mzzz/an1-mzzz-b.wav", lambda _: b"text", "unreadable-audio", ""),
    ],
)
def test_a_damaged_download_is_located_and_nothing_is_written(here, recipe, name, damage, code, line):
    DOWNLOADS[recipe]()
    path = Path("download", name)
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    result = run(recipe, "--output", "out")
    assert result.returncode == 1 and result.stderr.startswith(f"error[{code}]")
    assert f"--> {path}{line}\n" in result.stderr
    assert not Path("out").exists()


def test_an_existing_folder_is_left_alone(here):
    download_vowels()
    Path("out").mkdir()
    result = run("vowels", "--output", "out")
    assert result.returncode == 1 and "exists already" in result.stderr
    assert names(".") == []


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("*/*.yaml")), ids=lambda path: path.stem)
def test_each_recipe_passes_on_its_data_without_a_warning(cli, shared, here, recipe):
    for entry in (shared / "data").glob("*/*"):
        link = here / entry.relative_to(shared)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(entry)
    if recipe.parent.name in ARCHIVES:
        archive, folder = ARCHIVES[recipe.parent.name]
        with tarfile.open(here / "data" / archive) as files:
            files.extractall(here / "data" / folder, filter="data")
    (here / "recipe").mkdir()
    status, _, err = cli("check", shutil.copy(recipe, here / "recipe"))
    assert status == 0 and "warning[" not in err
