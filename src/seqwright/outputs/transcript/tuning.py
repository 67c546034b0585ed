"""Finding the weights of the search that give the fewest errors on dev data."""

from collections.abc import Callable, Collection
from functools import cache
from itertools import product

from seqwright.outputs.transcript.search import Search

_FIRST_STEPS = {"lm_weight": 1.0, "word_score": 2.0}
_HALVINGS = 2
_MOST_MOVES = 8  # at each size of step


def tune(search: Search, keys: Collection[str], errors: Callable[[Search], float]) -> Search:
    """A pattern search over `keys`. It also steps diagonally, as more weight calls for a higher word score."""
    errors = cache(errors)
    # Far from the best weights the errors are flat, as when no word is given at all, so the defaults compete too.
    search = min(search, search.model_copy(update={key: getattr(Search(), key) for key in keys}), key=errors)
    for halvings in range(_HALVINGS + 1):
        for _ in range(_MOST_MOVES):
            # The present point comes first, and so wins a tie.
            choices = (
                [getattr(search, key) + sign * _FIRST_STEPS[key] / 2**halvings for sign in (0, 1, -1)] for key in keys
            )
            around = (search.model_copy(update=dict(zip(keys, point, strict=True))) for point in product(*choices))
            best = min((each for each in around if each.lm_weight >= 0), key=errors, default=search)
            if best == search:
                break
            search = best
    return search
