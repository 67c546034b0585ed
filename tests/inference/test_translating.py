"""Nothing vanishes from a translation, documents keep all but their texts, and the search obeys what it is told."""

import json
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from lxml import etree

import seqwright
from seqwright.data.markup import MarkupHabits, lost_numbers
from seqwright.inference.markup_placement import AlignedPart, put_back
from seqwright.inference.markup_protection import take_out
from seqwright.tokenizers.base import SpaceTokenizer
from tests.toys import write_lines

SOURCE, ANSWER = "The dog sees the cat.", "Der Hund sieht die Katze."
VOCABULARY = SpaceTokenizer(tokens=["abcdefghijklmnopqrstuvwxyzäöü", "<sep>", "<unk>"], unknown=2)


@pytest.fixture(scope="module")
def model(translator):
    return seqwright.load(translator)


def answers(model, texts, **options):
    return [each.value for each in model.predict(texts, **options)]


def searching(translator, **keys):
    return seqwright.load(translator, overrides=[f"output.search.{key}={json.dumps(own)}" for key, own in keys.items()])


def copied(text, attention=None):
    """Take the items out, and put them back as if a model had copied each character."""
    marked = take_out(text, VOCABULARY)
    ends = np.arange(len(marked.plain) + 1)
    attention = np.eye(len(marked.plain)) if attention is None else attention(len(marked.plain))
    return marked.plain, put_back(marked, marked.plain, [AlignedPart(marked.plain, ends[1:], ends, attention)])


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("hello {name}, you have %d new <b>mails</b>.", "hello, you have new mails."),
        ('<p>one <a href="x>y">two <i>three</i></a></p><p>four</p>', "one two three four"),
        ("see https://a.org/b_(c)?d=1, (www.b.com) or me@c.org.", "see, or."),
        ("one<br/>two <x id='1'/> three<br>", "one two three"),
        ("{\\an8}<v Roger>well 🙂👍🏽 said, zoë", "well said,"),
        ("50% of {{n}} &amp; %(count)s %1$s <sep> 3 < 4", "50% of <sep> 3 < 4"),
        ("<b>one <i>two</b> three</i>", "one two three"),
        ("<b></b> {0}", ""),
    ],
)
def test_a_model_that_copies_gives_the_text_back(text, plain):
    assert copied(text) == (plain, text)


def test_items_stay_whole_nested_and_in_order_whatever_the_attention():
    chance, generator = random.Random(0), np.random.default_rng(0)
    for _ in range(200):
        parts = [f"w{chance.choice('abc')}" for _ in range(chance.randint(1, 8))]
        for item in ("%s", "%d", "{name}", "<br/>"):
            parts.insert(chance.randint(0, len(parts)), item)
        for name in "bius":
            start = chance.randrange(len(parts))
            stop = chance.randint(start + 1, len(parts))
            parts[start:stop] = [f"<{name}>{' '.join(parts[start:stop])}</{name}>"]
        text = " ".join(parts)
        plain, answer = copied(text, lambda size: generator.dirichlet(np.full(size, 0.1), size))
        before, after = (etree.fromstring(f"<p>{each}</p>") for each in (text, answer))
        parents = [{each.tag: each.getparent().tag for each in root.iterdescendants()} for root in (before, after)]
        assert parents[0] == parents[1] and answer.count("{name}") == 1
        assert re.findall("%.", answer) == re.findall("%.", text)
        assert re.sub(r"<.*?>|%.|\{name\}", " ", answer).split() == plain.split()


def test_a_model_that_never_saw_markup_carries_it_over_through_every_door(model, translator, cli, here):
    texts = [
        "The <b>dog</b> sees the <i>cat</i>.",
        "<p>The dog sees the cat. 🙂</p><p>%s The dog sees the cat.</p>",
        "https://example.org/a",
    ]
    wanted = answers(model, texts)
    assert re.fullmatch(r"[^/]*Hund</b> .*<i>(die )?Katze</i>\.", wanted[0])
    assert wanted[1:] == [
        "<p>Der Hund sieht die Katze. 🙂</p><p>%s Der Hund sieht die Katze.</p>",
        "https://example.org/a",
    ]
    assert cli("predict", translator, write_lines(here / "in", texts)) == (0, "\n".join(wanted) + "\n", "")
    assert model.evaluate({"en": "in", "output": write_lines(here / "out", wanted)}).metrics["wer"] == 0
    alternatives = model.predict(texts[:1], n_best=3)[0].alternatives
    assert len({each.value for each in alternatives if re.search("<b>.+</b>", each.value)}) == 3
    assert "<b>" not in answers(searching(translator, keep_markup=False), texts[:1])[0]


def test_short_sentences_and_the_cells_of_a_list_are_each_translated_whole(model):
    assert answers(model, [f"{SOURCE} {SOURCE}"]) == [f"{ANSWER} {ANSWER}"]
    [alone], [listing] = answers(model, [SOURCE[:-1]]), answers(model, [f"<li>{SOURCE[:-1]}</li>" * 2])
    assert listing == f"<li>{alone}</li>" * 2


def test_a_long_text_is_also_cut_where_a_full_stop_is_missing(model):
    assert model.spec.profile.sources.openers == ["The"]
    sentences = [SOURCE[:-1], SOURCE, SOURCE[:-1], SOURCE]
    assert answers(model, [" ".join(sentences)]) == [" ".join(answers(model, sentences))]


def test_training_data_tells_what_is_markup_and_what_is_the_task():
    plain = [f"this is sentence {'x' * index}" for index in range(40)]
    tagged, filled = [f"<de> {each}" for each in plain], [f"{each} %s" for each in plain]
    assert MarkupHabits.measure(tagged, plain) == MarkupHabits(dropped=["tags"])
    assert MarkupHabits.measure([*tagged[:2], *plain[2:]], plain) == MarkupHabits()
    assert MarkupHabits.measure(filled, filled) == MarkupHabits(learnt=["placeholders"])
    assert "addresses" in MarkupHabits.measure(plain, ["gist"] * 40).dropped
    marked = take_out("<b>%s</b> of %d", VOCABULARY)
    assert marked.survives_in("von <b>%s</b> %d")
    assert not any(map(marked.survives_in, ["%d <b>%s</b>", "</b>%s<b> %d", "<b>%s</b>"]))


def test_unseen_characters_are_spelt_by_their_bytes(model):
    vocabulary = model.spec.states["output"].vocabulary
    [ids] = vocabulary.encode(["Zoë 東京 🙂"])
    assert vocabulary.unknown not in ids and vocabulary.decode(ids) == "Zoë 東京 🙂"
    assert "\n" not in vocabulary.decode([*ids, vocabulary.ids["<0x0A>"], *ids])


@pytest.mark.parametrize(
    ("source", "translation", "lost"),
    [
        ("1,234.50 at 3:30 on 12/05/2020", "am 12.5.2020 um 3.30 Uhr 1.234,5", []),
        ("25 and 1 000", "٢٥ und 1000", []),
        ("3.5 kg, 7 and 7", "35 kg, 7", ["3.5", "7"]),
        ("see <h1> {0} 40", "siehe 400", ["40"]),
    ],
)
def test_numbers_are_compared_by_their_values(source, translation, lost):
    assert lost_numbers(source, translation) == lost


def test_a_lost_number_is_reported_at_its_line(translator, cli, here):
    status, out, err = cli(
        "predict", translator, write_lines(here / "in", [SOURCE, "The 250 dog sees the cat."]), "--json"
    )
    assert [json.loads(line).get("lost_numbers") for line in out.splitlines()] == [None, ["250"]]
    assert status == 0 and "warning[lost-number]" in err and "in:2" in err


def test_a_glossary_is_obeyed_and_changes_no_other_text(model, translator, here):
    sources = (translator / "test.en").read_text().splitlines()[:40]
    Path("terms.csv").write_text("en;de\ndog;Vogel\nsmall cat;Miez 猫\ncat;Katze\nhorse;Pf*\n", encoding="utf-8")
    obeying = searching(translator, glossary="terms.csv")
    obeying.save("with-terms.safetensors")
    Path("terms.csv").unlink()
    found, usual = seqwright.load("with-terms.safetensors").predict(sources, n_best=2), answers(model, sources)
    for source, prediction, before in zip(sources, found, usual, strict=True):
        for each in prediction.alternatives:
            assert len(re.findall(r"\bVogel\b", each.value)) >= source.count("dog")
            assert each.value.count("Miez 猫") == source.count("small cat")
        assert prediction.value == before or re.search("dog|cat|horse", source)
    assert answers(obeying, sources[:8]) == [answers(obeying, [each])[0] for each in sources[:8]]
    [replaced] = obeying.predict([SOURCE])
    assert replaced.value == "Der Vogel sieht die Katze."
    assert replaced.score == pytest.approx(model.score([SOURCE], [replaced.value])[0].score, abs=1e-3)


@pytest.mark.parametrize(
    "text", ["dog\tHund\tnoun\n", "sep=;\r\n;en;de\r\n;dog;Hund", 'Target,Source\n\n"Hund", dog\n']
)
def test_a_glossary_is_read_as_people_save_it(translator, here, text):
    Path("terms").write_text(text, encoding="utf-8-sig")
    assert searching(translator, glossary="terms").spec.architecture.output.search.glossary == {"dog": ["Hund"]}


@pytest.mark.parametrize("first", ["AI\tKI", "EU\tUE", "IT\tIT", "co-op\tco-op"])
def test_a_first_term_of_two_letters_is_no_header(translator, here, first):
    write_lines(here / "terms", [first, "dog\tHund"])
    assert len(searching(translator, glossary="terms").spec.architecture.output.search.glossary) == 2


def test_a_faulty_glossary_is_refused_at_its_line(translator, trained, cli, here):
    write_lines(here / "in", [SOURCE])
    write_lines(here / "terms.tsv", ["dog\tHund", "", "cat"])
    status, _, err = cli("predict", translator, "in", "--set", "output.search.glossary=terms.tsv")
    assert status == 1 and "terms.tsv:3" in err
    both = ["--set", "output.search.glossary={a: b}", "--set", "output.search.sampling={top_k: 2}"]
    assert "at random" in cli("predict", translator, "in", *both)[2]
    assert "which is no text" in cli("predict", trained("series", "text"), "in", *both[:2])[2]


@pytest.mark.parametrize("sampling", [None, {"top_k": 3}])
def test_a_prefix_starts_each_text_once_and_no_ngram_repeats(translator, sampling):
    [paragraph] = answers(searching(translator, prefix="Das Schaf", sampling=sampling), [f"{SOURCE} " * 4])
    assert paragraph.startswith("Das Schaf ") and paragraph.count("Das Schaf") == 1
    for size in (0, 1, 2):
        [long] = searching(translator, min_length=40, no_repeat_ngram=size, details=True, sampling=sampling).predict(
            [SOURCE]
        )
        ngrams = Counter(zip(*(long.tokens[start:] for start in range(size or 2)), strict=False))
        assert len(long.tokens) >= 40 and (max(ngrams.values()) == 1) == bool(size)


SRT = """\ufeff1
00:00:01,000 --> 00:00:03,500 X1:10 X2:20
{\\an8}<i>The dog sees
the cat.</i>

2
00:00:04,000 --> 00:00:06,000
- The dog sees the cat.
- The cat sees the dog.

3
00:00:07,000 --> 00:00:08,000
♪♪

4
00:00:09,000 --> 00:00:10,000
The dog sees

5
00:00:10,000 --> 00:00:11,000
the cat.
"""
VTT = """WEBVTT - The dog

NOTE The dog sees
the cat.

STYLE
::cue { color: red }

The cat
00:01.000 --> 00:03.500 line:0
<v Roger><c.loud>The dog sees the cat.</c>"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_subtitles_change_only_in_what_is_said(translator, cli, here, line_end):
    german = {
        "film.srt": SRT.replace(SOURCE, ANSWER)
        .replace("The cat sees the dog", "Die Katze sieht den Hund")
        .replace("The dog sees", "Der Hund sieht")
        .replace("the cat", "die Katze"),
        "film.vtt": VTT.replace(SOURCE, ANSWER),
    }
    for name, text in (("film.srt", SRT), ("film.vtt", VTT)):
        Path(name).write_bytes(text.replace("\n", line_end).encode())
        assert cli("predict", translator, name, "--output", "out") == (0, "", "")
        assert Path("out").read_bytes() == german[name].replace("\n", line_end).encode()
    assert cli("predict", translator, "film.srt", "film.vtt")[0] == 2


XLIFF_1 = """<?xml version='1.0' encoding='UTF-8'?>
<!-- a job --><xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2"><file source-language="en"><body>
  <trans-unit id="1">
    <source><g id="1">The dog sees the cat.</g><ph id="2">&lt;br/&gt;</ph></source>@1
    <note>The dog</note>
  </trans-unit>
  <trans-unit id="2"><source>The dog sees the cat.</source><target>Schon fertig.</target></trans-unit>
  <group translate="no"><trans-unit id="3"><source>The dog sees the cat.</source></trans-unit></group>
  <trans-unit id="4"><source>&lt;b&gt;The dog sees the cat.&lt;/b&gt; </source><target state=@2</target></trans-unit>
</body></file></xliff>
"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="de"><file id="f">
<unit id="1"><segment@1><source><ph id="1"/><pc id="2">The dog sees the cat.</pc></source>@2</segment></unit>
</file></xliff>
"""
STATE = '"needs-review-translation"'
FILLED = {
    XLIFF_1: (
        (
            "",
            f'\n    <target state={STATE}><g id="1">Der Hund sieht die Katze.</g><ph id="2">&lt;br/&gt;</ph></target>',
        ),
        ('"new">The dog', f"{STATE}>&lt;b&gt;Der Hund sieht die Katze.&lt;/b&gt; "),
    ),
    XLIFF_2: (
        ("", ' state="translated"'),
        ("", '<target><ph id="1"/><pc id="2">Der Hund sieht die Katze.</pc></target>'),
    ),
}


@pytest.mark.parametrize("template", FILLED, ids=["1.2", "2.0"])
def test_xliff_gets_its_missing_targets_and_keeps_all_else(translator, cli, here, template):
    before, after = (template.replace("@1", one).replace("@2", two) for one, two in zip(*FILLED[template], strict=True))
    Path("job.xlf").write_text(before)
    assert cli("predict", translator, "job.xlf", "--set", "output.search.keep_markup=false")[:2] == (0, after)
    Path("job.xlf").write_text(after)
    assert cli("predict", translator, "job.xlf")[:2] == (0, after)
    Path("job.xlf").write_text(before[:-20])
    assert "malformed-line" in cli("predict", translator, "job.xlf")[2]
