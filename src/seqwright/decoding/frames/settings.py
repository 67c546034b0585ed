"""The settings of a beam search over frames."""

from typing import Annotated, Literal

from pydantic import Field

from seqwright.settings import Count, NonNegative, Role, Settings

Smearing = Literal["max", "none", "logadd"]

# Any use is met within the bounds, and they keep every sum finite.
Weight = Annotated[float, Field(ge=-1e30, le=1e30, strict=True)]


class FrameSearch(Settings):
    """A path scores its frames and transitions, plus the weights below times what each of them counts."""

    default_role = Role.SEARCH

    beam: Annotated[Count, Field(le=1_000_000)] = 100
    """The hypotheses that are kept after each frame."""
    token_beam: Count | None = None
    """Only so many of a frame's best classes may begin a token. By default, all may."""
    threshold: NonNegative = 25.0
    """Hypotheses that score further below the frame's best are dropped."""
    lm_weight: Weight = 1.0
    """Multiplies the language model's log10 probability."""
    word_score: Weight = 0.0
    """Is added for each word of the lexicon."""
    unknown_score: Weight | None = None
    """Is added for each word outside the lexicon. By default, no such word is allowed."""
    silence_score: Weight = 0.0
    """Is added for each frame of the separator."""
    smearing: Smearing = "max"
    """How an unfinished word is scored in advance: as the best word that it may become, as the sum of them all
    (`logadd`), or not at all.
    """
    log_add: bool = False
    """Merged hypotheses add their probabilities. Otherwise the best one counts."""
    merge: Literal["context", "history"] = "context"
    """Hypotheses merge when the words that the language model still sees agree. With `history`, as in wav2letter, all
    must agree, which needs a wider beam.
    """
