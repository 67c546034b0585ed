"""This script measures tags, a glossary and paragraphs with a model of Multi30k, English to German.

python benchmarks/translation_features.py MODEL FOLDER [--split test_2016_flickr] [--parts tags glossary paragraphs]
"""

import argparse
import random
import re
import time
from collections import Counter
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import sacrebleu
from spoiling import read_lines

import seqwright

PAIRED = [("<b>", "</b>"), ("<i>", "</i>"), ('<a href="https://example.org/a?b=1">', "</a>"), ('<g id="7">', "</g>")]
ALONE = ["{name}", "{0}", "%s", "%1$d", "{{count}}", "<br/>", "https://example.org/x_y?z=1", "info@example.org", "🙂"]
INVENTED = ["Quorix", "Zentrafon", "Blimbo", "Vierbeiner", "Kramuri", "Schnuffel", "Ostrakon"]


def bleu(hypotheses, references):
    return sacrebleu.corpus_bleu(hypotheses, [references]).score


def translate(model, texts):
    return [each.value for each in model.predict(texts)]


def words(text):
    return re.findall(r"\w+(?:-\w+)*", text)


def terms_of(folder, count):
    """Return common English words, each with the German noun that nearly always comes with it in training."""
    pairs = zip(*(read_lines(folder / f"train.{language}.gz") for language in ("en", "de")), strict=True)
    sides = [
        ({each.lower() for each in words(one)}, {each for each in words(other)[1:] if each[0].isupper()})
        for one, other in pairs
    ]
    english, german = (Counter(word for side in own for word in side) for own in zip(*sides, strict=True))
    both = Counter(pair for one, other in sides for pair in product(one, other))
    sure = [
        pair
        for pair, times in both.most_common(20000)
        if pair[0].isalpha() and 2 * times > 0.65 * (english[pair[0]] + german[pair[1]])
    ]
    return dict(list({target: (source, target) for source, target in reversed(sure)}.values())[::-1][:count])


def marked_up(text, chance):
    """Return a text with up to three pairs of tags, nested or apart, and up to two other items; and all the items."""
    parts, items = text.split(), []
    for opening, closing in chance.sample(PAIRED, chance.randint(0, 3)):
        start = chance.randrange(len(parts))
        stop = min(len(parts), start + chance.randint(1, 4))
        parts[start:stop] = [opening + " ".join(parts[start:stop]) + closing]
        items += [opening, closing]
    for item in chance.sample(ALONE, chance.randint(not items, 2)):
        parts.insert(chance.randint(0, len(parts)), item)
        items.append(item)
    return " ".join(parts), items


def is_well_nested(text):
    try:
        ElementTree.fromstring(f"<line>{text.replace('&', '')}</line>")
    except ElementTree.ParseError:
        return False
    return True


def tags(path, folder, sources, references):
    model, chance, sources, references = seqwright.load(path), random.Random(0), sources[:300], references[:300]
    plain, (texts, items) = translate(model, sources), zip(*(marked_up(each, chance) for each in sources), strict=True)
    answers = translate(model, texts)
    whole = sum(all(answer.count(item) == 1 for item in own) for answer, own in zip(answers, items, strict=True))
    rest = [re.sub("|".join(map(re.escape, own)), "", answer) for answer, own in zip(answers, items, strict=True)]
    print(f"tags: all {sum(map(len, items))} items intact in {whole} of {len(texts)} lines,", end=" ")
    print(f"{sum(map(is_well_nested, answers))} well nested; BLEU {bleu(plain, references):.2f} plain,", end=" ")
    print(f"{bleu(rest, references):.2f} for the rest")

    cases = [
        (source, term, translation)
        for (source, answer), (term, translation) in product(
            zip(sources, plain, strict=True), terms_of(folder, 150).items()
        )
        if words(source).count(term) == words(answer).count(translation) == 1
    ]
    around = translate(model, [re.sub(rf"\b{term}\b", f"<b>{term}</b>", source, count=1) for source, term, _ in cases])
    inside = [(re.search("<b>(.*)</b>", each)[1], wanted) for each, (*_, wanted) in zip(around, cases, strict=True)]
    print(f"  a tag around one of {len(cases)} nouns: around just its translation", end=" ")
    print(f"{sum(own == wanted for own, wanted in inside) / len(cases):.1%},", end=" ")
    print(
        f"around it and more {sum(wanted in words(own) and own != wanted for own, wanted in inside) / len(cases):.1%}"
    )
    after = translate(model, [re.sub(rf"\b{term}\b", f"{term} {{0}}", source, count=1) for source, term, _ in cases])
    beside = sum(f"{wanted} {{0}}" in each for each, (*_, wanted) in zip(after, cases, strict=True))
    print(f"  a placeholder after it: right after its translation {beside / len(cases):.1%}")


def obeyed(terms, sources, answers):
    """Return the share of the terms' occurrences for which an answer has the translation, as a whole word."""
    needed = found = 0
    for source, answer in zip(sources, answers, strict=True):
        for term in terms.keys() & set(own := re.findall(r"\w+", source.lower())):
            needed += own.count(term)
            found += min(own.count(term), len(re.findall(rf"\b{terms[term]}\b", answer)))
    return found / max(needed, 1)


def glossary(path, folder, sources, references):
    def run(terms):
        started, entries = time.process_time(), ", ".join(f'"{term}": "{own}"' for term, own in terms.items())
        answers = translate(seqwright.load(path, overrides=[f"output.search.glossary={{{entries}}}"]), sources)
        return answers, time.process_time() - started

    (plain, usual), common = run({}), terms_of(folder, 300)
    agreeing = {term: own for term, own in common.items() if obeyed({term: own}, sources, references) >= 0.9}
    for name, chosen in (("that nine in ten references have", agreeing), ("of training", common)):
        terms = dict(list(chosen.items())[:50])
        answers, seconds = run(terms)
        print(f"glossary of {len(terms)} terms {name}: obeyed {obeyed(terms, sources, answers):.1%}", end=" ")
        print(f"({obeyed(terms, sources, plain):.1%} without); BLEU {bleu(plain, references):.2f} without,", end=" ")
        print(f"{bleu(answers, references):.2f} with; {seconds / usual:.1f} times as long")
        rows = zip(sources, plain, answers, references, strict=True)
        _, before, after, own = zip(*(row for row in rows if obeyed(terms, row[:1], row[3:]) == 1), strict=True)
        print(f"  on the {len(own)} lines with agreeing references: {bleu(before, own):.2f} and {bleu(after, own):.2f}")

    usual_words = dict(list(common.items())[5:55])
    invented = {term: f"{INVENTED[index % 7]}{'abcdefgh'[index // 7]}" for index, term in enumerate(usual_words)}
    answers, seconds = run(invented)
    back = {invented[term]: own for term, own in usual_words.items()}
    restored = [re.sub(r"\w+", lambda match: back.get(match[0], match[0]), each) for each in answers]
    print(f"glossary of 50 invented words: obeyed {obeyed(invented, sources, answers):.1%},", end=" ")
    print(f"the usual word is there too for {obeyed(usual_words, sources, answers):.1%};", end=" ")
    print(f"BLEU with the usual words put back {bleu(restored, references):.2f}; {seconds / usual:.1f} times as long")


def paragraphs(path, folder, sources, references):
    def joined(texts):
        return [" ".join(texts[start : start + 5]) for start in range(0, len(texts), 5)]

    model = seqwright.load(path)
    apart, together = joined(translate(model, sources)), translate(model, joined(sources))
    print(f"paragraphs: BLEU {bleu(apart, joined(references)):.2f} by sentences,", end=" ")
    print(f"{bleu(together, joined(references)):.2f} by paragraphs of five")


def main():
    parts = {each.__name__: each for each in (tags, glossary, paragraphs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", default="test_2016_flickr")
    parser.add_argument("--lines", type=int)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    sides = [read_lines(arguments.folder / f"{arguments.split}.{each}")[: arguments.lines] for each in ("en", "de")]
    for name in arguments.parts:
        parts[name](arguments.model, arguments.folder, *sides)


if __name__ == "__main__":
    main()
