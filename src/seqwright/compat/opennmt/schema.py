"""This schema lists every key of the YAML outside `data`, by its v2 name where it has one, with upstream's default."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from seqwright.findings import quoted, suggestion
from seqwright.settings import Count, Name, NonNegative, Positive, Settings, Share, Whole, invalid

# By section, the v2 name of each key that was only renamed.
RENAMED = {
    "params": {"maximum_iterations": "maximum_decoding_length"},
    "train": {"train_steps": "max_step", "bucket_width": "length_bucket_width"},
    "eval": {"external_evaluators": "scorers", "bucket_width": "length_bucket_width"},
    "infer": {"bucket_width": "length_bucket_width"},
    "score": {"bucket_width": "length_bucket_width"},
}

# Keys that only v1 reads. One of them marks a set-up as v1's, whose defaults differ.
ONLY_IN_V1 = {
    *("source_words_vocabulary", "target_words_vocabulary", "maximum_iterations", "clip_gradients", "param_init"),
    "freeze_variables",
    *("gradients_accum", "train_steps", "bucket_width", "save_checkpoints_secs", "eval_delay", "exporters"),
}

_FEEDING = ("length_bucket_width", "num_threads", "prefetch_buffer_size")
_BATCHING = ("batch_size", "batch_type", *_FEEDING)
# Keys on speed, memory and logging, which are managed otherwise here and leave the result as it is.
MANAGED = {
    "params": ("loss_scale", "loss_scale_params", "horovod", "tflite_output_size", "swap_memory"),
    "train": (
        *_FEEDING,
        *("sample_buffer_size", "pad_to_bucket_boundary", "save_summary_steps", "save_checkpoints_secs"),
        *("batch_size_autotune_scale", "batch_size_autotune_timeout"),
    ),
    "eval": (*_BATCHING, "max_exports_to_keep"),
    "infer": _BATCHING,
    "score": _BATCHING,
}

# Keys that have no effect here, and why.
INERT = {
    "params.param_init": "each layer sets its own first weights",
    "params.maximum_learning_rate": "the schedule alone sets the rate",
    "eval.save_eval_predictions": "`onmt-main infer` writes predictions",
}

# Switches that are refused, each with the keys that tune it and what to do instead.
MISSING = {
    "contrastive_learning": (
        ("max_margin_eta",),
        "remove it; it replaces the likelihood, by which runs are checked and models are picked here",
    ),
    "mask_loss_outliers": (
        (),
        "remove it, as it makes an example's loss depend on its batch; `--set data.clean=true` leaves faulty pairs out",
    ),
}

# Our names for upstream's metrics.
METRICS = {
    **{name: name for name in ("loss", "perplexity", "bleu", "chrf", "chrf++", "ter", "wer")},
    **{f"rouge-{order}": f"rouge_{order}" for order in "12l"},
    "precision": "token_precision",
    "recall": "token_recall",
    "fmeasure": "token_f1",
}
# The same for a tagger or a classifier.
LABEL_METRICS = {name: name for name in ("loss", "accuracy", "precision", "recall", "f1")} | {"fmeasure": "f1"}
# Upstream's names of the metrics that each scorer gives.
SCORERS = {
    **{name: [name] for name in ("bleu", "chrf", "chrf++", "ter", "wer")},
    **{name: ["bleu"] for name in ("sacrebleu", "bleu-detok")},
    "rouge": ["rouge-1", "rouge-2", "rouge-l"],
    **{name: ["precision", "recall", "fmeasure"] for name in ("prf", "prfmeasure")},
}
# For each format, ours and its quantization.
EXPORT_FORMATS = {
    **dict.fromkeys(("saved_model", "tflite", "tflite_float16", "tflite_dynamic_range"), ("onnx", "float32")),
    **dict.fromkeys(("ctranslate2", "ctranslate2_float16", "ctranslate2_int16"), ("ctranslate2", "float32")),
    **dict.fromkeys(("ctranslate2_int8", "ctranslate2_int8_float16"), ("ctranslate2", "int8")),
    "checkpoint": ("checkpoint", "float32"),
}


def _among(names: list[str], plural: str) -> AfterValidator:
    def known(name: str) -> str:
        if name.lower() not in names:
            raise invalid(f"{quoted(name)} is not among the {plural}", suggestion(name, names, plural))
        return name.lower()

    return AfterValidator(known)


AS_LIST = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_Metric = Annotated[str, _among(list(METRICS | LABEL_METRICS), "metrics")]
_Alignments = Annotated[Literal["hard", "soft"] | None, BeforeValidator(lambda value: value or None)]


class Regularization(Settings):
    type: Annotated[str, _among(["l1", "l2", "l1_l2"], "regularizers")]
    scale: Annotated[list[NonNegative], AS_LIST, Field(min_length=1, max_length=2)]


class Params(Settings):
    optimizer: str | None = None
    optimizer_params: dict[str, Any] = Field(default_factory=dict)
    learning_rate: Positive | None = None
    decay_type: str | None = None
    decay_params: dict[str, Any] = Field(default_factory=dict)
    start_decay_steps: Whole = 0
    decay_step_duration: Count = 1
    minimum_learning_rate: NonNegative = 0
    dropout: Share | None = None
    freeze_layers: Annotated[list[str], AS_LIST] | None = None
    regularization: Regularization | None = None
    label_smoothing: Share = 0.0
    average_loss_in_time: bool | None = None
    scheduled_sampling_type: Literal["constant", "linear", "exponential", "inverse_sigmoid"] | None = None
    scheduled_sampling_read_probability: NonNegative | None = None
    scheduled_sampling_k: NonNegative | None = None
    guided_alignment_type: Literal["ce", "mse"] | None = None
    guided_alignment_weight: NonNegative = 1.0

    beam_width: Count = 1
    num_hypotheses: Whole | None = None
    length_penalty: NonNegative = 0.0
    coverage_penalty: NonNegative = 0.0
    sampling_topk: Whole = 1
    sampling_temperature: Positive = 1.0
    minimum_decoding_length: Whole = 0
    maximum_decoding_length: Count = 250
    replace_unknown_target: bool = False
    decoding_noise: list[Annotated[dict[str, Annotated[list[Any], AS_LIST]], Field(min_length=1, max_length=1)]] = []  # noqa: RUF012 (pydantic copies defaults)
    decoding_subword_token: str = "￭"
    decoding_subword_token_is_spacer: bool | None = None

    # v1
    freeze_variables: Annotated[list[str], AS_LIST] | None = None
    decay_rate: Positive | None = None
    decay_steps: Count | None = None
    staircase: bool | None = None
    clip_gradients: NonNegative | None = None
    gradients_accum: Count = 1
    weight_decay: NonNegative | None = None


class Train(Settings):
    batch_size: Whole = 0
    batch_type: Literal["examples", "tokens"] = "examples"
    effective_batch_size: Whole | None = None
    max_step: Count | None = None
    single_pass: bool = False
    maximum_features_length: Annotated[list[Count | None], AS_LIST] | None = None
    maximum_labels_length: Count | None = None
    save_checkpoints_steps: Count = 5000
    keep_checkpoint_max: Whole = 8
    average_last_checkpoints: Whole = 0
    moving_average_decay: Share | None = None


class EarlyStopping(Settings):
    metric: _Metric = "loss"
    min_improvement: NonNegative = 0.0
    steps: Count


class Eval(Settings):
    steps: Count = 5000
    scorers: Annotated[list[Annotated[str, _among(list(SCORERS), "scorers")]], AS_LIST] | None = None
    export_on_best: _Metric | None = None
    export_format: Annotated[str, _among(list(EXPORT_FORMATS), "formats")] = "saved_model"
    early_stopping: EarlyStopping | None = None

    # v1
    eval_delay: NonNegative = 18000
    exporters: Annotated[list[Annotated[str, _among(["last", "final", "best"], "exporters")]], AS_LIST] | None = None


class Infer(Settings):
    n_best: Count = 1
    with_scores: bool = False
    with_alignments: _Alignments = None


class Score(Settings):
    with_token_level: bool = False
    with_alignments: _Alignments = None


class Options(Settings):
    model_dir: Name | None = None
    auto_config: bool = False
    data: dict[str, Any] = Field(default_factory=dict)  # which keys it may have depends on the model
    params: Params = Params()
    train: Train = Train()
    eval: Eval = Eval()
    infer: Infer = Infer()
    score: Score = Score()


SECTIONS: dict[str, type[Settings]] = {"params": Params, "train": Train, "eval": Eval, "infer": Infer, "score": Score}
DATA_FILES = ("train_features_file", "train_labels_file", "eval_features_file", "eval_labels_file")
DATA_KEYS = (
    *DATA_FILES,
    *("train_files_weights", "train_alignments", "example_weights", "export_vocabulary_assets", "tagging_scheme"),
    *(
        side + name
        for name in ("vocabulary", "tokenization", "embedding", "sequence_controls")
        for side in ("source_", "target_", "")
    ),
    *("source_words_vocabulary", "target_words_vocabulary"),
)


def known_keys(section: str) -> list[str]:
    """Return the keys that upstream reads in a section; "" is the top level."""
    if section not in SECTIONS:
        return list(DATA_KEYS if section else Options.model_fields)
    inert = [key.partition(".")[2] for key in INERT if key.startswith(f"{section}.")]
    missing = [name for key, (tuning, _) in MISSING.items() for name in (key, *tuning)] if section == "params" else []
    return [*SECTIONS[section].model_fields, *RENAMED[section], *MANAGED[section], *inert, *missing]
