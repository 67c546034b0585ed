"""This table lists every flag of both generations, with its default and what becomes of it here.

The old generation is wav2letter v0.2, and the new one flashlight's ASR app.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

Value = bool | int | float | str
Generation = Literal["old", "new"]

UNBOUNDED = 2**63 - 1


class Support(Enum):
    """A `Support` says what becomes of a flag here."""

    HONOURED = auto()
    IDLE = auto()  # has no effect here, and the results are the same without it
    DROPPED = auto()  # has no effect here, but away from its default it changes upstream's results
    REFUSED = auto()  # away from its default


@dataclass(frozen=True)
class Flag:
    """A `Flag` describes one of upstream's flags."""

    name: str
    default: Value  # its type is the flag's
    choices: tuple[str, ...]
    only_in: Generation | None
    support: Support
    remark: str  # if honoured, where it applies; if refused, what to do; otherwise, why it has no effect


# A tuple lists a flag's choices, the default first.
_Defaults = Mapping[str, Value | tuple[str, ...]]


def _group(
    support: Support,
    remark: str,
    both: _Defaults | None = None,
    old: _Defaults | None = None,
    new: _Defaults | None = None,
) -> list[Flag]:
    parts: dict[Generation | None, _Defaults | None] = {None: both, "old": old, "new": new}
    return [
        Flag(name, default[0], default, only_in, support, remark)
        if isinstance(default, tuple)
        else Flag(name, default, (), only_in, support, remark)
        for only_in, defaults in parts.items()
        for name, default in (defaults or {}).items()
    ]


_OPTIMIZERS = ("sgd", "adam", "amsgrad", "rmsprop", "adadelta", "adagrad", "novograd")
SEQ2SEQ: Mapping[str, Generation] = {"seq2seq": "old", "transformer": "old", "s2srnn": "new", "s2stransformer": "new"}

# fmt: off
_GROUPS = [
    # `schedule_unit` and `set` are our own. Upstream skips what it does not know in a file, so one file serves both.
    _group(Support.HONOURED, "for every command", {"flagsfile": "", "flagfile": "", "set": ""}),
    _group(Support.HONOURED, "for lists", {"datadir": "", "test": ""}),
    _group(Support.HONOURED, "for training, and for a search with a lexicon", {"lexicon": ""}),
    _group(
        Support.HONOURED, "for training; a model keeps its own",
        {"train": "", "valid": "", "rundir": "", "arch": "", "tokens": "tokens.txt", "samplerate": 16000,
         "criterion": ("asg", "ctc", *SEQ2SEQ), "wordseparator": "|", "surround": "", "usewordpiece": False,
         "sampletarget": 0.0, "localnrmlleftctx": 0, "localnrmlrightctx": 0, "netoptim": _OPTIMIZERS, "lr": 1.0,
         "maxgradnorm": 0.0, "iter": UNBOUNDED, "schedule_unit": ("updates", "epochs"), "warmup": 1,
         "lr_decay": UNBOUNDED, "reportiters": 0, "seed": 0, "saug_start_update": -1},
        old={"runname": "", "tag": "", "archdir": "", "tokensdir": "", "mfsc": False, "mfcc": False, "pow": False,
             "minisz": 0, "maxisz": UNBOUNDED, "mintsz": 0, "maxtsz": UNBOUNDED},
        new={"features_type": ("mfsc", "mfcc", "pow", "raw"),
             "batching_strategy": ("none", "dynamic", "rand", "randdynamic")},
    ),
    _group(Support.HONOURED, "for training", {"enable_distributed": False}, new={"sfx_config": ""}),
    _group(Support.HONOURED, "for training with `sfx_config`", new={"sfx_start_update": 2**31 - 1}),
    _group(
        Support.HONOURED, "for training with `enable_distributed`; under `mpirun` the first two need `rndv_filepath`",
        {"world_size": 1, "world_rank": 0, "rndv_filepath": "", "max_devices_per_node": 8},
    ),
    _group(Support.HONOURED, "for training on spectra", {"framesizems": 25, "framestridems": 10}),
    _group(
        Support.HONOURED, "for training on mfsc or mfcc", {"filterbanks": 80, "devwin": 0},
        new={"lowfreqfilterbank": 0, "highfreqfilterbank": -1},
    ),
    _group(Support.HONOURED, "for training on mfcc", {"mfcccoeffs": 13}),
    _group(
        Support.HONOURED, "for training with `saug_start_update`",
        {"saug_fmaskf": 27, "saug_fmaskn": 2, "saug_tmaskt": 100, "saug_tmaskp": 1.0, "saug_tmaskn": 2},
    ),
    _group(Support.HONOURED, "for training on batches of a fixed size", {"batchsize": 1}),
    _group(Support.HONOURED, "for training on dynamic batches", new={"batching_max_duration": 0}),
    _group(
        Support.HONOURED, "for training with CTC or ASG",
        {"replabel": 0, "onorm": ("none", "input", "target"), "sqnorm": False},
    ),
    _group(Support.HONOURED, "for training with ASG", {"transdiag": 0.0, "linseg": 0}),
    _group(Support.HONOURED, "for training with ASG or seq2seq", {"critoptim": _OPTIMIZERS, "lrcrit": 0.0}),
    _group(
        Support.HONOURED, "for training with one of the seq2seq criteria",
        {"encoderdim": 0, "labelsmooth": 0.0, "decoderrnnlayer": 1, "decoderdropout": 0.0, "am_decoder_tr_layers": 1,
         "am_decoder_tr_dropout": 0.0},
    ),
    _group(
        Support.HONOURED, "for training with an optimizer that takes it",
        {"momentum": 0.0, "weightdecay": 0.0, "adambeta1": 0.9, "adambeta2": 0.999, "optimrho": 0.9,
         "optimepsilon": 1e-8},
    ),
    _group(Support.HONOURED, "for training with `iter`", {"lrcosine": False}),
    _group(Support.HONOURED, "for training with both `gamma` and `stepsize`, and no `lrcosine`",
           {"gamma": 1.0, "stepsize": UNBOUNDED}),
    _group(Support.HONOURED, "for training with `lr_decay`", {"lr_decay_step": UNBOUNDED}),
    _group(
        Support.HONOURED, "for `test`, `decode` and `align`", {"am": "", "maxload": -1, "show": False}
    ),
    _group(Support.HONOURED, "for `test` and `decode`", {"showletters": False, "sclite": ""}),
    _group(Support.HONOURED, "for `decode`", {"beamsize": 2500, "isbeamdump": False}),
    _group(
        Support.HONOURED, "for `decode` with CTC or ASG",
        {"decodertype": ("wrd", "tkn"), "uselexicon": True, "lm": "", "lmtype": ("kenlm", "convlm"), "lmweight": 0.0,
         "silscore": 0.0, "beamsizetoken": 250000, "beamthreshold": 25.0, "logadd": False},
    ),
    _group(
        Support.HONOURED, "for `decode` with a lexicon",
        {"wordscore": 0.0, "unkscore": -math.inf, "smearing": ("none", "max", "logadd")},
    ),

    _group(
        Support.IDLE, "threads and memory need no settings",
        {"nthread": 1, "nthread_decoder": 1, "nthread_decoder_am_forward": 1, "emission_queue_size": 3000,
         "fftcachesize": 1, "validbatchsize": -1, "use_memcache": False, "memstepsize": 10 << 20},
        new={"fl_benchmark_mode": True},
    ),
    _group(
        Support.IDLE, "the log has one form",
        {"pcttraineval": 100.0, "logtostderr": False, "alsologtostderr": False, "colorlogtostderr": False,
         "minloglevel": 0, "stderrthreshold": 2, "v": 0, "vmodule": "", "log_dir": "", "log_prefix": True,
         "logbuflevel": 0, "logbufsecs": 30, "max_log_size": 1800, "undefok": ""},
        new={"fl_log_level": "", "fl_vlog_level": 0, "fl_log_mem_ops_interval": 0},
    ),
    _group(
        Support.IDLE, "formats are known by their content", {"input": "flac", "target": "tkn", "listdata": False}
    ),
    _group(Support.IDLE, "a seq2seq target always has an end token", old={"eostoken": False}),
    _group(Support.IDLE, "for ConvLM", {"lm_vocab": "", "lm_memory": 5000}),
    _group(
        Support.IDLE, "dev is scored greedily in training",
        new={"lmweight_low": 0.0, "lmweight_high": 4.0, "lmweight_step": 0.2},
    ),
    _group(
        Support.IDLE, "for pseudo-labels of `unsup_train`",
        new={"unsup_datadir": "", "ipl_relabel_epoch": "", "ipl_relabel_ratio": "", "ipl_use_existing_pl": False,
             "ipl_seed_model_wer": -1.0, "ipl_minisz": 0.0, "ipl_maxisz": math.inf, "ipl_mintsz": 0,
             "ipl_maxtsz": UNBOUNDED, "slimIPL_start": 0, "slimIPL_type": "", "slimIPL_saug": False,
             "slimIPL_ema": False, "slimIPL_ema_decay": 0.999, "slimIPL_use_soft": False, "slimIPL_soft_scale": 20.0,
             "slimIPL_dyn_dropout": -1.0, "slimIPL_sup_updates": 1, "slimIPL_unsup_updates": 3,
             "slimIPL_cache_path": "", "slimIPL_fixed_cache_updates": 0, "slimIPL_fixed_cache_update_prob": 1.0},
    ),
    # The note on a seq2seq criterion says what differs.
    _group(
        Support.IDLE, "for upstream's own seq2seq decoders",
        {"attention": "content", "attndim": 0, "attnconvchannel": 0, "attnconvkernel": 0, "numattnhead": 8,
         "attnWindow": "no", "leftWindowSize": 50, "rightWindowSize": 50, "minsil": 0, "maxsil": 50, "minrate": 3.0,
         "maxrate": 10.0, "softwoffset": 10, "softwrate": 5.0, "softwstd": 5.0, "trainWithWindow": False,
         "pretrainWindow": 0, "pctteacherforcing": 100, "samplingstrategy": "rand", "gumbeltemperature": 1.0,
         "inputfeeding": False, "decoderattnround": 1, "am_decoder_tr_layerdrop": 0.0, "maxdecoderoutputlen": 200,
         "eosscore": 0.0, "attentionthreshold": 2**31 - 1, "smoothingtemperature": 1.0},
    ),
    _group(
        Support.IDLE, "upstream has dropped it too",
        {"hardselection": 1.0, "softselection": math.inf, "use_saug": False, "garbage": False, "forceendsil": False,
         "skipoov": False, "targettype": "word", "wnorm": ""},
    ),

    _group(
        Support.DROPPED, "batches hold recordings of like length, and are drawn anew each epoch",
        old={"dataorder": "input", "inputbinsize": 100, "outputbinsize": 5, "noresample": False},
    ),
    _group(
        Support.DROPPED, "`--set train.precision` chooses; by default bfloat16 on GPUs that have it",
        new={"fl_amp_use_mixed_precision": False, "fl_amp_scale_factor": 4096.0, "fl_amp_max_scale_factor": 32000,
             "fl_amp_scale_factor_update_interval": 2000, "fl_optim_mode": ""},
    ),
    _group(Support.DROPPED, "the `linseg` updates use `lr` and `lrcrit`", {"linlr": -1.0, "linlrcrit": -1.0}),
    _group(Support.DROPPED, "audio is mixed down to one channel", {"channels": 1}),
    _group(Support.DROPPED, "the floor under the filter outputs is 1", {"melfloor": 1.0}),
    _group(Support.DROPPED, "the whole lexicon is read", {"maxword": -1}),
    _group(Support.DROPPED, "a run keeps its best model and its last checkpoint", {"itersave": False}),
    _group(Support.DROPPED, "emissions are computed from `am` each time, and not stored", {"emission_dir": ""}),

    _group(
        Support.REFUSED, "name the recordings in `.lst` files; these stores are flashlight's own",
        {"everstoredb": False}, old={"blobdata": False},
    ),
    _group(Support.REFUSED, "label it between runs, with `predict --pseudo-labels`", new={"unsup_train": ""}),
    _group(Support.REFUSED, "pass the values as flags, which the run then saves", {"fromenv": "", "tryfromenv": ""}),
]
# fmt: on

FLAGS: Mapping[str, Flag] = {flag.name: flag for group in _GROUPS for flag in group}

# Upstream changed these names in 2019, and many of its own recipes still have the earlier ones.
RENAMED: Mapping[str, str] = {"silweight": "silscore", "unkweight": "unkscore", "beamscore": "beamthreshold"}
