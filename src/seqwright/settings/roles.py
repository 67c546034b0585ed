"""A setting's role says what depends on it. Resuming, the cache, averaging, warm starts and `--set` all ask for it."""

from enum import Enum


class Role(Enum):
    """A key declares its role as `Annotated[TYPE, Role.DATA]`, or takes the `default_role` of its class.

    The role of a section covers whether it is there and its `type`. The keys inside it have their own.
    """

    NETWORK = "What the weights mean. A run cannot be resumed, nor models averaged, across a change."
    ENCODING = "How the prepared data stands for an example. It counts as both `data` and `network`."
    DATA = "What is read and fitted. A change prepares the data anew; `--resume` takes it if the fit stays the same."
    FILE = "Where data is read from. It may move, as runs are compared by what was read."
    OBJECTIVE = "What the dev score measures. A change needs `--resume`, and the kept model is scored anew."
    OPTIMIZER = "What state the optimizer keeps. A change needs `--resume`, and that state starts anew."
    TRAINING = "How the weights are learnt. A change needs `--resume`."
    BUDGET = "When the run ends. A run goes on unasked after a change."
    SEARCH = "How predictions are found. A run goes on unasked after a change, and `--set` reaches a trained model."
    TABLE = "What a search looks up. It counts as `search`, but evaluations during training go without it."
    BOOKKEEPING = "Where a run takes place, and what it records. A run goes on unasked after a change."


PREPARES_DATA = frozenset({Role.ENCODING, Role.DATA, Role.FILE})
SHAPES_NETWORK = frozenset({Role.NETWORK, Role.ENCODING})
PREDICTION_ONLY = frozenset({Role.SEARCH, Role.TABLE})
RESUMES_UNASKED = frozenset({Role.FILE, Role.BUDGET, Role.BOOKKEEPING, *PREDICTION_ONLY})
