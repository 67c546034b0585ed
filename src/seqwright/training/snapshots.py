"""Models from along a run, of which the latest few are kept."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from torch import Tensor

from seqwright.files import writing
from seqwright.model.file import Contents, read_without_code, write_file
from seqwright.training.averaging import mean_weights
from seqwright.training.plan import Plan

SNAPSHOTS = "snapshots"


def snapshot_files(run_dir: Path) -> list[Path]:
    """Oldest first."""
    return list(_by_step(run_dir / SNAPSHOTS).values())


def _by_step(folder: Path) -> dict[int, Path]:
    named = ((re.fullmatch(r"step-([0-9]+)", path.stem), path) for path in folder.glob("step-*.safetensors"))
    return dict(sorted((int(match[1]), path) for match, path in named if match))


class Snapshots:
    def __init__(self, plan: Plan) -> None:
        self._spec, self._folder = plan.spec, plan.run_dir / SNAPSHOTS
        self._kept = max(plan.settings.keep_snapshots, plan.settings.average_last)

    def steps(self) -> list[int]:
        return list(_by_step(self._folder))

    def take(self, step: int, weights: Mapping[str, Tensor]) -> None:
        if self._kept and step not in self.steps():
            write_file(self._folder / f"step-{step}.safetensors", Contents(self._spec, weights, {}))

    def prune(self, step: int) -> None:
        """For a run whose checkpoint is at `step`. Later snapshots are of steps that will be taken again."""
        files = _by_step(self._folder)
        kept = [own for own in files if own <= step][-self._kept :]  # all, for a run that takes no more
        for own in files.keys() - kept:
            with writing(files[own]):
                files[own].unlink()

    def mean(self, steps: Iterable[int]) -> dict[str, Tensor]:
        files = _by_step(self._folder)
        return mean_weights(read_without_code(files[step]).weights for step in steps)
