"""This module takes over a base model's tokenizer, for the input that it reads and for the text that it writes."""

from collections.abc import Iterable
from typing import Any

from seqwright.pretrained.base_model_settings import BaseModelSettings
from seqwright.pretrained.hub import loading
from seqwright.tokenizers.pretrained import PretrainedTokenizer

SPELLINGS_FILE = "normalizer.json"  # of Whisper's normaliser


def source_tokenizer(base: BaseModelSettings) -> PretrainedTokenizer:
    """Return the tokenizer of a text input. The base's `task` counts among the marks before each text."""
    with loading(base.name):
        own = PretrainedTokenizer.from_transformers(_published(base), base.facts.config["vocab_size"])
    update = {
        "before": [*own.before, *own.encode([base.task or ""])[0]],
        "starts_with_space": own.is_by_bytes and bool(base.gives == "words" or base.task),
    }
    return own.model_copy(update=update)


def target_tokenizer(base: BaseModelSettings, targets: Iterable[str]) -> PretrainedTokenizer:
    """Return the tokenizer of the base's decoder. It may write whatever the training `targets` hold."""
    config, generation = base.facts.config, base.facts.config | base.facts.generation
    with loading(base.name):
        size = config.get("decoder_vocab_size") or config["vocab_size"]
        own = PretrainedTokenizer.from_transformers(_published(base), size, is_target=True)
    update = {"start": config["decoder_start_token_id"], "after": [config["eos_token_id"]]}
    banned = [ids[0] for ids in generation.get("bad_words_ids") or () if len(ids) == 1]
    banned += generation.get("suppress_tokens") or ()
    if last := generation.get("no_timestamps_token_id"):  # Whisper, whose network gives itself the rest of its prompt
        update |= {"start": last, "before": [], "starts_with_space": True}
        banned += range(config["eos_token_id"] + 1, size)
        if (spellings := base.folder() / SPELLINGS_FILE).is_file():
            update["files"] = own.files | {SPELLINGS_FILE: spellings.read_bytes()}
    own = own.model_copy(update=update)
    written = {token for text in targets for token in own.encode([text])[0]} if banned else set()
    return own.model_copy(update={"suppressed": sorted(set(banned) - written)})


def _published(base: BaseModelSettings) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(base.folder(), trust_remote_code=False)
