"""This module finds a base model's files, in a folder or on Hugging Face. It takes no pickle and no code."""

import hashlib
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import safetensors

from seqwright.findings import Code, RefusedError, broken_install, quoted, refusal, require_extra

HUB_PREFIX = "hf:"
HUB_NAME = re.compile(r"hf:(?P<repository>\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(?P<revision>\w[\w./-]*))?", re.ASCII)
CONFIG_FILE = "config.json"

_ADAPTER_FILE, _INDEX_FILE = "adapter_config.json", "model.safetensors.index.json"
_SECONDS_BEFORE_PROGRESS = 1
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
_WANTED = [*_WEIGHTS, "*.json", "vocab.txt", "merges.txt", "*.model", "*.spm", "README.md"]


def is_base_model(path: Path) -> bool:
    """Tell a name on the hub, or a folder that `save_pretrained` wrote, from a model file or a run's folder."""
    return path.as_posix().startswith(HUB_PREFIX) or ((path / CONFIG_FILE).is_file() and not _is_run(path))


def _is_run(folder: Path) -> bool:
    """Tell a folder whose model is seqwright's own, although a file of the user's there is called `config.json`."""
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(folder / _WEIGHTS[0], "np") as file:
        return "seqwright_format" in (file.metadata() or {})
    return False


def require_transformers() -> None:
    require_extra("pretrained", "a base model", "transformers")


def locate(name: str | Path, revision: str | None = None, *, download: bool = True) -> Path:
    """Return the folder with the files of the base model `name`. On the hub, a `revision` overrules the name's own."""
    require_transformers()
    folder = name if isinstance(name, Path) else _snapshot(name, revision, download)
    if (folder / _ADAPTER_FILE).is_file():  # transformers would load them too, even from a pickle
        message = f"{quoted(name, 200)} holds adapters of PEFT, which are not read"
        help = "load it with PEFT, call `merge_and_unload` and then `save_pretrained`, and name that new folder"
        raise refusal(Code.UNAVAILABLE_BASE_MODEL, message, help=help)
    if not (folder / CONFIG_FILE).is_file():
        help = "name a folder that `save_pretrained` wrote, or a model on Hugging Face as `hf:ORG/NAME`"
        raise refusal(Code.UNAVAILABLE_BASE_MODEL, f"{quoted(name, 200)} has no `{CONFIG_FILE}`", help=help)
    if not weight_files(folder):
        message = f"{quoted(name, 200)} has no weights in safetensors, and a pickle is never loaded as it can run code"
        help = "if you trust it, load it with transformers, call `save_pretrained`, and name that folder"
        raise refusal(Code.UNAVAILABLE_BASE_MODEL, message, help=help)
    return folder


def weight_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in _WEIGHTS for file in folder.glob(pattern))


def require_own_shards(folder: Path) -> None:
    """Raise unless an index of shards names only safetensors of this folder. transformers would unpickle others."""
    if (folder / _INDEX_FILE).is_file() and not (folder / _WEIGHTS[0]).is_file():
        named = set(json.loads((folder / _INDEX_FILE).read_bytes())["weight_map"].values())
        if others := named - {file.name for file in weight_files(folder)}:
            raise ValueError(f"its index names {quoted(min(others))}, which is not among its safetensors")


def revision_of(name: str | Path, folder: Path) -> str:
    """Return the commit of a model from the hub, and a checksum of the files of any other."""
    if isinstance(name, str):
        return folder.name
    digest = hashlib.sha256()
    for path in sorted({file for pattern in _WANTED for file in folder.glob(pattern)}):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def licence_of(folder: Path) -> str | None:
    """Return the licence that the model card names."""
    card = folder / "README.md"
    found = card.is_file() and re.search(
        rb"^license:[ \t'\"]*(?:\r?\n *- *)?([\w.-]+)", card.read_bytes(), re.MULTILINE
    )
    return found[1].decode() if found else None


@cache
def _snapshot(name: str, revision: str | None, download: bool) -> Path:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Progress(tqdm):
        """This bar appears only if there is something to wait for."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": _SECONDS_BEFORE_PROGRESS})  # type: ignore[no-untyped-call]

    if revision and download:  # it cannot have changed, so the network is not needed once it is here
        with suppress(RefusedError):
            if weight_files(folder := _snapshot(name, revision, False)):
                return folder

    parts = HUB_NAME.fullmatch(name)
    assert parts
    try:
        return Path(
            snapshot_download(
                parts["repository"],
                revision=revision or parts["revision"],
                allow_patterns=_WANTED,
                ignore_patterns=["*/*"],
                local_files_only=not download,
                tqdm_class=Progress,
            )
        )
    except errors.GatedRepoError:
        reason = "is gated"
        help = f"accept its terms at https://huggingface.co/{parts['repository']}, and then run `hf auth login`"
    except errors.RevisionNotFoundError:
        reason, help = "has no such revision", "correct what follows the `@`, or leave it out"
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        reason, help = "is not on Hugging Face", "check the spelling; for a private model, run `hf auth login`"
    except Exception as error:  # the library passes on those of the network and of the disk
        reason = f"is not in the local cache, and cannot be downloaded: {_first_line(error.__cause__ or error)}"
        help = "check the name, the network and the disk; or copy the model's folder from elsewhere, and name that"
    raise refusal(Code.UNAVAILABLE_BASE_MODEL, f"{quoted(name, 200)} {reason}", help=help)


def _first_line(error: BaseException) -> str:
    return next(filter(None, map(str.strip, str(error).splitlines())), type(error).__name__)[:200]


@contextmanager
def quietly() -> Iterator[None]:
    """Keep transformers from showing progress and load reports, which tell of what `check` says better."""
    require_transformers()
    from transformers import logging

    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


@contextmanager
def loading(name: str | Path) -> Iterator[None]:
    """Blame the base model's files for whatever transformers raises in the block."""
    try:
        with quietly():
            yield
    except RefusedError:
        raise
    except ImportError as error:
        raise broken_install(error) from error
    except Exception as error:
        message = f"transformers cannot read {quoted(name, 200)}: {_first_line(error)}"
        help = "download or save it again, with its tokenizer or feature extractor; a new model may need an upgrade"
        raise refusal(Code.UNAVAILABLE_BASE_MODEL, message, help=help) from error
