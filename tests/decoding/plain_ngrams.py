"""Back-off models as dictionaries, from an n-gram to its log10 probability and back-off weight."""

from itertools import product


def random_ngrams(rng, words, order, share=0.3):
    """Pruned at random, so many n-grams lack their prefix or suffix; and some weights are positive."""
    words = ["<s>", "</s>", "<unk>", *words]
    ngrams = {}
    for length in range(1, order + 1):
        for ngram in product(words, repeat=length):
            if length == 1 or (rng.random() < share and "<s>" not in ngram[1:] and "</s>" not in ngram[:-1]):
                backoff = rng.choice([0, rng.uniform(-1, 1)]) if length < order else 0
                ngrams[ngram] = round(rng.uniform(-3, 0), 3), round(float(backoff), 3)
    return ngrams


def arpa_text(ngrams):
    orders = range(1, max(map(len, ngrams)) + 1)
    lines = ["\\data\\", *(f"ngram {order}={sum(len(ngram) == order for ngram in ngrams)}" for order in orders)]
    for order in orders:
        lines += ["", f"\\{order}-grams:"]
        for ngram, (probability, backoff) in ngrams.items():
            if len(ngram) == order:
                lines.append(f"{probability}\t{' '.join(ngram)}" + (f"\t{backoff}" if backoff else ""))
    return "\n".join([*lines, "", "\\end\\", ""])


def word_score(ngrams, before, word):
    if (*before, word) in ngrams:
        return ngrams[(*before, word)][0]
    return ngrams.get(before, (0, 0))[1] + word_score(ngrams, before[1:], word)


def sentence_scores(ngrams, words):
    words = ("<s>", *(word if (word,) in ngrams else "<unk>" for word in words), "</s>")
    return [word_score(ngrams, words[:index], words[index]) for index in range(1, len(words))]
