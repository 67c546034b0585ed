"""This module lists every kind of finding. Scripts match on these names, so a released one never changes."""

from enum import StrEnum


class Code(StrEnum):
    """A `Code` names a kind of finding. Each has an entry in the catalog, and an example in the tests."""

    # Files
    MISSING_FILE = "missing-file"
    UNREADABLE_FILE = "unreadable-file"
    UNWRITABLE_PATH = "unwritable-path"
    NOT_UTF8 = "not-utf8"
    NOT_SUPPORTED = "not-supported"
    MISSING_PACKAGE = "missing-package"

    # Settings
    INVALID_YAML = "invalid-yaml"
    UNKNOWN_KEY = "unknown-key"
    REPEATED_KEY = "repeated-key"
    MISSING_KEY = "missing-key"
    INVALID_VALUE = "invalid-value"
    NO_EFFECT = "no-effect"
    LEARNING_RATE = "learning-rate"
    SHORT_BUDGET = "short-budget"
    LONG_BUDGET = "long-budget"
    EPOCHS_OR_UPDATES = "epochs-or-updates"
    DIFFERENT_BEHAVIOUR = "different-behaviour"

    # Shapes
    SIZE_MISMATCH = "size-mismatch"
    NO_TIME_AXIS = "no-time-axis"
    AXIS_LAYOUT = "axis-layout"
    UNBOUNDED_STATE = "unbounded-state"
    UNREAD_STEPS = "unread-steps"
    NO_ORDER = "no-order"
    OUTPUT_RANGE = "output-range"

    # Users' own modules
    MODULE_FAILED = "module-failed"
    MIXES_EXAMPLES = "mixes-examples"
    DEPENDS_ON_PADDING = "depends-on-padding"
    NO_GRADIENT = "no-gradient"
    UNTRUSTED_CODE = "untrusted-code"

    # Base models
    BASE_MODEL = "base-model"
    UNAVAILABLE_BASE_MODEL = "unavailable-base-model"

    # Data
    MALFORMED_LINE = "malformed-line"
    SKIPPED_LINES = "skipped-lines"
    BAD_RECORD = "bad-record"
    MISSING_COLUMN = "missing-column"
    MISSING_VALUE = "missing-value"
    NOT_A_NUMBER = "not-a-number"
    LOST_PRECISION = "lost-precision"
    SCATTERED_ROWS = "scattered-rows"
    INVALID_TIME = "invalid-time"
    TIME_ORDER = "time-order"
    REPEATED_TIME = "repeated-time"
    TIME_GAP = "time-gap"
    OTHER_FREQUENCY = "other-frequency"
    CHANGED_DATA = "changed-data"
    UNREADABLE_AUDIO = "unreadable-audio"
    CONVERTED_AUDIO = "converted-audio"
    SUSPECT_AUDIO = "suspect-audio"
    UNEQUAL_COUNTS = "unequal-counts"
    MISMATCHED_IDS = "mismatched-ids"
    VARYING_TARGET = "varying-target"
    INVALID_EXAMPLE = "invalid-example"
    NO_EXAMPLES = "no-examples"
    INFERRED_SETTING = "inferred-setting"
    CONSTANT_COLUMN = "constant-column"
    UNSCALED_INPUT = "unscaled-input"
    PADDED_DATA = "padded-data"
    UNLEARNABLE_TARGET = "unlearnable-target"
    TARGET_IN_INPUT = "target-in-input"
    FUTURE_LEAK = "future-leak"
    REPEATED_EXAMPLES = "repeated-examples"
    SLIPPED_LINES = "slipped-lines"
    UNRELATED_FIELDS = "unrelated-fields"
    SWAPPED_FIELDS = "swapped-fields"
    NOISY_PAIRS = "noisy-pairs"
    PRETOKENIZED_TEXT = "pretokenized-text"
    UNLIKE_TRAINING = "unlike-training"
    UNKNOWN_TOKENS = "unknown-tokens"
    UNKNOWN_WORDS = "unknown-words"
    MERGED_TOKENS = "merged-tokens"
    SIMILAR_LABELS = "similar-labels"
    UNSEEN_CLASS = "unseen-class"
    INPUT_TOO_SHORT = "input-too-short"
    INPUT_TOO_LONG = "input-too-long"
    TARGET_TOO_LONG = "target-too-long"
    LENGTH_MISMATCH = "length-mismatch"
    LEFT_OUT = "left-out"
    UNALIGNED_TEXT = "unaligned-text"

    # Runs and model files
    OUT_OF_MEMORY = "out-of-memory"
    OUT_OF_DISK = "out-of-disk"
    NON_FINITE_LOSS = "non-finite-loss"
    DIVERGING = "diverging"
    CONSTANT_OUTPUT = "constant-output"
    SLOW_RUN = "slow-run"
    BUDGET_SPENT = "budget-spent"
    WORSE_THAN_GUESSING = "worse-than-guessing"
    RUN_EXISTS = "run-exists"
    RUN_LOCKED = "run-locked"
    PROCESS_LOST = "process-lost"
    NCCL_FAILED = "nccl-failed"
    CHECKPOINT_MISMATCH = "checkpoint-mismatch"
    CHANGED_VOCABULARY = "changed-vocabulary"
    WORSE_THAN_BASELINE = "worse-than-baseline"
    NOT_CALIBRATED = "not-calibrated"
    REPORT_FAILED = "report-failed"
    LOST_NUMBER = "lost-number"
    BAD_MODEL_FILE = "bad-model-file"
    NOT_EXPORTABLE = "not-exportable"
    EXPORT_DIFFERS = "export-differs"

    # The server
    CANNOT_LISTEN = "cannot-listen"
    BAD_REQUEST = "bad-request"
    OVER_LIMIT = "over-limit"


# Errors that are a judgement: the run can go on if the user insists. Past any other there is nothing to run.
OVERRULABLE_ERRORS = frozenset(
    {
        Code.OUTPUT_RANGE,
        Code.MIXES_EXAMPLES,
        Code.DEPENDS_ON_PADDING,
        Code.TIME_ORDER,
        Code.REPEATED_TIME,
        Code.OTHER_FREQUENCY,
        Code.UNLEARNABLE_TARGET,
        Code.TARGET_IN_INPUT,
        Code.FUTURE_LEAK,
        Code.REPEATED_EXAMPLES,
        Code.SWAPPED_FIELDS,
        Code.UNKNOWN_TOKENS,
        Code.UNKNOWN_WORDS,
        Code.INPUT_TOO_SHORT,
        Code.TARGET_TOO_LONG,
    }
)
