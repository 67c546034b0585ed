"""A model file holds its config's paths relative to its own folder, so that it does not tell where its maker works."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from seqwright.findings import Key
from seqwright.model.spec import ModelSpec


def with_relative_paths(spec: ModelSpec, file: Path) -> tuple[dict[str, Any], list[Key]]:
    """Return the config as `file` is to hold it, and the keys of its paths."""
    paths = set(map(str, spec.paths()))
    config = copy.deepcopy(dict(spec.config))
    folder, run_dir = file.resolve().parent, Path(config["run_dir"]).resolve()
    keys = [key for key, text in _texts(config, ()) if text in paths or (key[-1] == "import" and Path(text).anchor)]
    for *way, last in keys:
        section = _at(config, way)
        path = Path(section[last])
        # One that leads through a link may lie near the run under either name.
        spellings = (_relative(each, folder, run_dir) for each in (path, path.parent.resolve() / path.name))
        section[last] = min(spellings, key=lambda relative: relative.parts.count("..")).as_posix()
    return config, keys


def resolve_paths(config: dict[str, Any], keys: Sequence[Key], file: Path) -> None:
    """Make the paths at `keys` absolute again, from wherever `file` is now."""
    folder = file.resolve().parent
    for *way, last in keys:
        section = _at(config, way)
        section[last] = os.path.normpath(folder / section[last])


def _relative(path: Path, folder: Path, run_dir: Path) -> Path:
    """Return the way from `folder` to `path`, if that names no folder above those that the run and `path` share.

    A file that is saved farther away gets the way from the run's folder, like one that was moved there.
    """
    try:
        start = folder if folder.is_relative_to(os.path.commonpath([run_dir, path])) else run_dir
        return Path(os.path.relpath(path, start))
    except ValueError:  # it is on another drive
        return Path(path.name)


def _at(value: Any, key: Sequence[str | int]) -> Any:
    for part in key:
        value = value[part]
    return value


def _texts(value: Any, key: Key) -> Iterator[tuple[Key, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, Mapping | list):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _texts(item, (*key, name))
