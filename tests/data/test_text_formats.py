"""Pairs of texts, and words with their tags, give the same examples in every format."""

import csv
import io
import json
import sys
from itertools import chain
from pathlib import Path
from unittest.mock import ANY
from xml.sax.saxutils import escape

import pandas as pd
import pytest

import seqwright
from seqwright.findings import Findings, RefusedError
from tests.data.reading import drafted, opened
from tests.export.models import untrained
from tests.toys import write_lines

pytestmark = pytest.mark.usefixtures("here")

WHO = {"The baker": "Der Bäcker", "Yes, my uncle": "Ja, mein Onkel", "A & B": "A & B", "The pilot": "Der Pilot"}
WHAT = {"a lamp": "eine Lampe", "two chairs": "zwei Stühle", "the boat": "das Boot", "a door": "eine Tür"}
PAIRS = [(f"{who} buys {what}.", f"{WHO[who]} kauft {WHAT[what]}.") for who in WHO for what in WHAT]
SENTENCES = [[*f"we saw {n} of #{n} near".split(), name] for n, name in enumerate(["Oslo", "Lima", "Pune"] * 6)]
TAGS = [["O"] * (len(words) - 1) + ["B-LOC"] for words in SENTENCES]


def tmx(encoding="UTF-8"):
    marked = [(escape(en).replace("buys", '<bpt i="1">&lt;b></bpt><hi>buys</hi>'), escape(de)) for en, de in PAIRS]
    units = [
        f'<tu><tuv xml:lang="DE-de"><seg>{de}</seg></tuv>\n<tuv xml:lang="en"><seg>{en}</seg></tuv></tu>'
        for en, de in marked
    ]
    top = [f'<?xml version="1.0" encoding="{encoding}"?>', '<!DOCTYPE tmx SYSTEM "tmx14.dtd">']
    lonely = '<tu><tuv xml:lang="en"><seg>Alone.</seg></tuv></tu>'
    return "\n".join([*top, '<tmx><header srclang="en"/><body>', *units, lonely, "</body></tmx>"]).encode(encoding)


def xliff_1():
    other = "<alt-trans><source>No.</source><target>Nein.</target></alt-trans>"
    units = [
        f"<trans-unit><source>{escape(en)}</source><target><g>{escape(de)}</g></target>{other}</trans-unit>"
        for en, de in PAIRS
    ]
    units.append('<trans-unit><source>Copy</source><target state="needs-translation">Copy</target></trans-unit>')
    top = '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2"><file source-language="en" target-language="de"><body>'
    return "\n".join([top, *units, "</body></file></xliff>"]).encode()


def xliff_2():
    units = [
        f"<unit><segment><source>{escape(en)}</source><target>{escape(de)}</target></segment></unit>"
        for en, de in PAIRS
    ]
    top = '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en-GB" trgLang="de"><file>'
    return "\n".join([top, *units, "</file></xliff>"]).encode()


FILES = {
    "tmx": tmx(),
    "tmx in UTF-16": tmx("UTF-16"),
    "tmx in Latin-1": tmx("ISO-8859-1"),
    "xliff 1": xliff_1(),
    "xliff 2": xliff_2(),
    "tsv": "".join(f"{en}\t{de}\n" for en, de in PAIRS).encode(),
    "tsv with credits": "".join(f"{en}\t{de}\tCC-BY 2.0, by #{n}\n" for n, (en, de) in enumerate(PAIRS)).encode(),
    "json": json.dumps([{"translation": {"en": en, "de": de}} for en, de in PAIRS], indent=2).encode(),
    "json in a fence": f"```json\n{json.dumps([{'en': en, 'de': de} for en, de in PAIRS])[:-1]},]\n```\n".encode(),
    "json of arrays": json.dumps(PAIRS).encode(),
}


def refusal_of(content):
    Path("file").write_bytes(content)
    with pytest.raises(RefusedError) as refused:
        opened(Path("file")).table  # noqa: B018
    return refused.value.findings[-1]


@pytest.fixture(scope="module")
def translator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    table = write_lines(folder / "pairs.jsonl", [json.dumps({"translation": {"en": en, "de": de}}) for en, de in PAIRS])
    layers = [{"transformer": {"size": 8, "depth": 1, "heads": 1}}]
    config = {"inputs": {"s": {"type": "text", "column": "translation.en", "tokenizer": "space", "layers": layers}}}
    config["output"] = {"type": "text", "column": "translation.de", "tokenizer": "space", "decoder": {"depth": 1}}
    config["output"]["search"] = {"beam": 1, "length_allowance": 1}
    config |= {"data": {"train": table, "dev": table}, "train": {"steps": 1}, "run_dir": folder / "run"}
    return seqwright.train(config, quiet=True), table


@pytest.mark.parametrize("name", FILES)
def test_init_reads_pairs_and_a_model_of_another_format_scores_them(name, translator):
    Path("pairs").write_bytes(FILES[name])
    config, file = drafted("pairs"), opened(Path("pairs"))
    [source], output = config["inputs"].values(), config["output"]
    assert (source["type"], output["type"]) == ("text", "text")
    sides = (file.texts(each["column"], Findings()).items for each in (source, output))
    assert list(zip(*sides, strict=True)) == PAIRS
    model, table = translator
    assert list(model.score_file("pairs")) == list(model.score_file(table))


def test_a_model_of_a_table_translates_lines_also_from_standard_input(cli, translator, monkeypatch):
    run, lines = translator[1].parent / "run", write_lines(Path("new.en"), [en for en, _ in PAIRS])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines.read_bytes())))
    assert cli("predict", run, lines, "--json")[:2] == cli("predict", run, translator[1], "--json")[:2]
    assert cli("predict", run, "-", "--json")[:2] == cli("predict", run, lines, "--json")[:2]


@pytest.mark.parametrize(
    "lines", [["<html> is a tag", "b"], ["%PDF-1.4 is old", "b"], ["你好,世界", "今天,很好", "再见"]]
)
def test_sentences_that_resemble_another_format_are_lines(translator, lines):
    assert len(list(translator[0].predict_file(write_lines(Path("new"), lines)))) == len(lines)


def test_short_words_are_not_taken_for_a_header_of_languages(translator):
    with pytest.raises(RefusedError, match="missing-column"):
        list(translator[0].predict_file(write_lines(Path("new"), ["the;cat", "a;dog"])))


def test_a_glossary_is_a_table_of_texts():
    config = drafted(write_lines(Path("a.tsv"), [f"cat{n}\tKatze{n}" for n in range(30)]), target=["c1"])
    assert config["inputs"] == {"c0": {"type": "text", "column": "c0", "layers": ANY}}
    assert config["output"]["type"] == "text"


def test_a_memory_of_other_languages_is_not_taken_for_the_models(translator):
    Path("other.tmx").write_bytes(tmx().replace(b"DE-de", b"fr"))
    with pytest.raises(RefusedError, match="missing-column"):
        translator[0].evaluate("other.tmx")


def conll(joint, more=()):
    rows = [
        [joint.join([word, *more, tag]) for word, tag in zip(*pair, strict=True)]
        for pair in zip(SENTENCES, TAGS, strict=True)
    ]
    return [line for own in rows for line in (*own, "")]


def conllu():
    for words, tags in zip(SENTENCES, TAGS, strict=True):
        yield from (f"# text = {' '.join(words)}", "# (c) us", "#2\tdraft", "1-2\twesaw" + "\t_" * 8)
        yield from (
            f"{n}\t{word}\t_\t{tag}" + "\t_" * 6 for n, (word, tag) in enumerate(zip(words, tags, strict=True), 1)
        )
        yield ""


TOKENS = pd.DataFrame({"id": range(len(TAGS)), "tokens": SENTENCES, "ner_tags": TAGS})


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_lines(path, conll("\t")),
        lambda path: write_lines(path, ["-DOCSTART- -X- O", "", *conll(" ", ["NN"])]),
        lambda path: write_lines(path, conllu()),
        lambda path: TOKENS.to_json(path, orient="records", lines=True),
        lambda path: TOKENS.to_json(path, orient="records"),
        lambda path: TOKENS.to_parquet(path),
    ],
)
def test_words_with_tags_are_read_as_sentences(write):
    write(Path("tagged"))
    config = drafted("tagged")
    [words] = config["inputs"]
    report = seqwright.check(config | {"data": {"train": "tagged", "dev": "tagged"}})
    assert report.ok and report.plan.train[words].text_list() == list(map(" ".join, SENTENCES))
    assert [report.plan.train["output"][n].tolist() for n in range(len(TAGS))] == [[1] * 6 + [0]] * len(TAGS)


def test_a_word_without_its_tag_is_reported_at_its_line():
    lines = conll("\t")
    lines[10] = "alone"
    assert refusal_of("\n".join(lines).encode()).line == 11


def test_a_hashtag_that_starts_a_sentence_is_a_word():
    path = write_lines(Path("a.conll"), ["# from the web", "#fun\tO", "#\tO", "now\tO", "", *conll("\t")])
    assert opened(path).table.column("c0")[0] == "#fun # now"


@pytest.mark.parametrize("columns", [10, 4])
def test_a_tagger_reads_the_words_and_not_their_numbers_whatever_the_first_line(cli, columns):
    lines = ["\t".join(line.split("\t")[:columns]) for line in conllu() if not line.startswith("1-2")]
    write_lines(Path("train.conllu"), conllu())
    write_lines(Path("new.conll"), ["1\tlonely", "", *lines])
    untrained(drafted("train.conllu")).save("model")
    status, out, _ = cli("predict", "model", "new.conll")
    assert status == 1 and [row["token"] for row in csv.DictReader(io.StringIO(out))] == ["", *chain(*SENTENCES)]
    assert seqwright.load("model").predict(["so, =A1"])[0].to_json()["tokens"] == ["so,", "=A1"]


def test_a_table_with_blank_lines_between_its_series_is_no_conll():
    rows = [line for name in ("north", "south", "west") for line in (*(f"{name}\t{n % 2}" for n in range(9)), "")]
    assert opened(write_lines(Path("a.tsv"), rows)).format.name == "csv"


@pytest.mark.parametrize(("count", "ends"), [(30, "w"), (300, "end")])
def test_equally_long_sentences_around_a_blank_line_are_no_conll(count, ends):
    lines = [f"w{n % 7} w{n % 5} {ends}{n % 3}" * (n != 8) for n in range(count)]
    assert opened(write_lines(Path("a.txt"), lines)).format.name != "conll"


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_list_of_numbers_is_not_one_number_with_spaces_for_thousands(name):
    frame = pd.DataFrame({"sales": [[112, 118], [132, 129]]})
    frame.to_json("a.jsonl", orient="records", lines=True)
    frame.to_parquet("a.parquet")
    opened(Path(name)).numbers(["sales"], findings := Findings())
    assert [each.message for each in findings] == ["column `sales` is of the type `list`"]


@pytest.mark.parametrize("entity", ['"text"', 'SYSTEM "secret.txt"'])
def test_no_entity_is_expanded(entity):
    Path("secret.txt").write_text("text")
    content = tmx().replace(b'SYSTEM "tmx14.dtd"', f"[<!ENTITY e {entity}>]".encode()).replace(b"Lampe", b"&e;")
    assert "never expanded" in refusal_of(content).message


@pytest.mark.parametrize("content", [tmx()[:700], FILES["json"][:250]])
def test_a_file_that_is_cut_off_is_refused_where_it_ends(content):
    finding = refusal_of(content)
    assert (finding.code, finding.line) == ("malformed-line", content.count(b"\n") + 1)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"%PDF-1.7\n%\xe2\xe3", "PDF"),
        (b"PK\x03\x04\x14\0\0\0", "zip archive"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0", "Office file"),
        (b"\x80\x04\x95\x10\0\0", "pickle"),
        (b"SQLite format 3\0", "SQLite"),
        (b"<!DOCTYPE html>\n<p>Not found, sorry", "web page"),
        (b'<?xml version="1.0"?>\n<rows/>', "XML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_a_file_of_another_kind_is_named(content, kind):
    finding = refusal_of(content)
    assert finding.code == "not-supported" and kind in finding.message
