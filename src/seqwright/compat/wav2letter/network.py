"""The flags that make the model: features, layers, targets and criterion."""

from seqwright.compat.wav2letter.draft import Draft
from seqwright.compat.wav2letter.flags import Flags
from seqwright.compat.wav2letter.table import SEQ2SEQ
from seqwright.findings import Code, listed

INPUT = "speech"

_FEATURES = f"inputs.{INPUT}.features"
_LAYERS = f"inputs.{INPUT}.layers"
_SWITCHES = ("mfsc", "mfcc", "pow")
_FILTERS = {"old": 40, "new": 80}
# Upstream's Transformer criterion has no flags for these.
_HEADS = 4
_FEED_FORWARD_FACTOR = 4


def convert_input(draft: Draft) -> str:
    """Returns the type of the features."""
    draft.put(f"inputs.{INPUT}.type", "audio", "train")
    draft.copy(f"inputs.{INPUT}", sample_rate="samplerate")
    draft.put(f"inputs.{INPUT}.paths_from", "working_directory")
    kind = _convert_features(draft)
    _convert_layers(draft, kind)
    return kind


def _convert_features(draft: Draft) -> str:
    flags = draft.flags
    kind = _feature_type(flags)
    draft.put(f"{_FEATURES}.type", kind, "features_type", *filter(flags.peek, _SWITCHES), *_SWITCHES)
    if kind in ("mfsc", "mfcc"):
        if "filterbanks" in flags:
            draft.copy(_FEATURES, filters="filterbanks")
        else:
            generation = "new" if "features_type" in flags else "old" if flags.peek(kind) else flags.generation[0]
            draft.put(f"{_FEATURES}.filters", _FILTERS[generation])
        draft.copy(_FEATURES, low_hz="lowfreqfilterbank", deltas="devwin")
        if flags["highfreqfilterbank"] > 0:
            draft.copy(_FEATURES, high_hz="highfreqfilterbank")
    if kind == "mfcc":
        draft.copy(_FEATURES, coefficients="mfcccoeffs")
    if kind != "raw":
        draft.copy(_FEATURES, window_ms="framesizems", hop_ms="framestridems")
    draft.put(f"{_FEATURES}.normalize", "utterance")
    context = {name: flags[name] for name in ("localnrmlleftctx", "localnrmlrightctx")}
    if any(context.values()):
        draft.put(f"{_FEATURES}.context", [], *context)
        for index, (name, frames) in enumerate(context.items()):
            draft.put(f"{_FEATURES}.context.{index}", frames, name)
    return kind


def _feature_type(flags: Flags) -> str:
    asked = {name: name for name in _SWITCHES if flags[name]}
    if "features_type" in flags:
        asked["features_type"] = flags["features_type"]
    if len(set(asked.values())) > 1:
        names = [name for name in reversed(flags.given) if name in asked]
        flags.report("error", Code.INVALID_VALUE, f"{listed(asked)} ask for different features", names, "keep one")
    if asked or any(name in flags for name in _SWITCHES):
        return next(iter(asked.values()), "raw")

    generation, sign = flags.generation
    if generation == "old":
        kind, message = (
            "raw",
            f"the network gets raw samples: `{sign}` is a flag of wav2letter v0.2, whose default that is",
        )
        help = "add `--mfsc` for filter banks, or `--features_type=raw` to confirm"
    else:
        kind, message = (
            "mfsc",
            "the network gets mfsc features, flashlight's default; in wav2letter v0.2 it was raw audio",
        )
        help = "add `--features_type=raw` for a network on samples, or `--features_type=mfsc` to confirm"
    flags.report("note", Code.INFERRED_SETTING, f"no flag names the features, so {message}", [sign or "arch"], help)
    return kind


def _convert_layers(draft: Draft, features: str) -> None:
    flags, index = draft.flags, 0
    draft.put(_LAYERS, [], "arch")
    if flags["saug_start_update"] >= 0:
        if features == "raw":
            message, help = "`saug_start_update` on raw audio is not supported yet", "remove it, or train on mfsc"
            flags.report("error", Code.NOT_SUPPORTED, message, ["saug_start_update"], help)
        draft.put(f"{_LAYERS}.0", {}, "saug_start_update")
        draft.copy(
            f"{_LAYERS}.0.spec_augment",
            frequency_masks="saug_fmaskn",
            frequency_width="saug_fmaskf",
            time_masks="saug_tmaskn",
            time_width="saug_tmaskt",
            time_share="saug_tmaskp",
            start_step="saug_start_update",
        )
        index = 1
    if flags["arch"].endswith(".so"):
        message = "a network compiled into a `.so` plugin is not supported"
        flags.report("error", Code.NOT_SUPPORTED, message, ["arch"], "write its layers as an `.arch` file")
    elif flags.require("arch", "the file that lists the layers"):
        draft.put(f"{_LAYERS}.{index}", {}, "arch")
        draft.put_paths(f"{_LAYERS}.{index}.arch", "arch")


def convert_output(draft: Draft) -> None:
    flags = draft.flags
    is_seq2seq = flags["criterion"] in SEQ2SEQ
    draft.put("output.type", "text" if is_seq2seq else "transcript", "criterion")
    if is_seq2seq:
        _convert_decoder(draft)
    else:
        _convert_criterion(draft)

    draft.put("output.tokenizer.type", "lexicon", "tokens", "tokensdir")
    if flags.require("tokens", "the file that lists the tokens"):
        draft.put_paths("output.tokenizer.tokens", "tokens")
    draft.put_paths("output.tokenizer.lexicon", "lexicon")
    draft.put("output.tokenizer.separator", flags["wordseparator"] or None, "wordseparator")
    draft.put("output.tokenizer.surround", flags["surround"] or None, "surround")
    draft.copy("output.tokenizer", word_pieces="usewordpiece", sampling="sampletarget")


def _convert_criterion(draft: Draft) -> None:
    flags = draft.flags
    draft.put("output.criterion.type", flags["criterion"], "criterion")
    if flags["criterion"] == "asg":
        draft.copy("output.criterion", self_transition="transdiag")
    draft.put("output.projection", False, "arch")
    draft.copy("output", repeat_labels="replabel")
    root = "sqrt_" if flags["onorm"] != "none" and flags["sqnorm"] else ""
    draft.put("output.loss_scale", root + flags["onorm"], "onorm")


def _convert_decoder(draft: Draft) -> None:
    flags = draft.flags
    is_transformer = flags["criterion"].endswith("transformer")
    if size := flags["encoderdim"]:
        draft.copy("output.decoder", size="encoderdim")
        draft.put("output.decoder.heads", 1 if size % _HEADS else _HEADS)
        draft.put("output.decoder.feed_forward", _FEED_FORWARD_FACTOR * size, "encoderdim")
    if is_transformer:
        draft.copy("output.decoder", depth="am_decoder_tr_layers", dropout="am_decoder_tr_dropout")
    else:
        draft.copy("output.decoder", depth="decoderrnnlayer", dropout="decoderdropout")
    draft.copy("output", label_smoothing="labelsmooth")
    draft.put("output.search.beam", 1)  # upstream scores dev greedily

    upstream = "attends to the audio once, after its last block" if is_transformer else "is recurrent"
    message = (
        f"`{flags['criterion']}` becomes our Transformer decoder, which attends to the audio in every block, whereas "
        f"upstream's {upstream}; there is no attention window or sampling of targets, and the loss is per token"
    )
    help = "expect other learning curves, and tune `lr` and `lrcrit` again"
    flags.report("note", Code.DIFFERENT_BEHAVIOUR, message, ["criterion"], help)
