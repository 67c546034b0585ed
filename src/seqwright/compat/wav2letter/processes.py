"""This module reads how `enable_distributed` spreads a run over processes, and tells the trainer in its own terms."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from seqwright.compat.wav2letter.flag_values import Flags
from seqwright.compat.wav2letter.paths import paths, run_folder
from seqwright.findings import Code
from seqwright.training.distributed.group import RENDEZVOUS, is_one_of_several

# How Open MPI and MPICH tell a process the number of all, and its own.
_MPI = {"OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK", "PMI_SIZE": "PMI_RANK"}


@dataclass(frozen=True)
class Processes:
    """`Processes` say how many train together, and how this one finds the others."""

    size: int = 1
    devices: int = 1  # that this process is to start, itself included
    environment: Mapping[str, str] = field(default_factory=dict)  # for one of those that the user has started

    @contextmanager
    def announced(self) -> Iterator[None]:
        before = {name: os.environ[name] for name in self.environment if name in os.environ}
        os.environ.update(self.environment)
        try:
            yield
        finally:
            for name in self.environment:
                del os.environ[name]
            os.environ.update(before)


def read_processes(flags: Flags) -> Processes:
    """As upstream, take the flags if there is a `rndv_filepath`, and otherwise what `mpirun` says."""
    counts = ((os.environ.get(size, ""), os.environ.get(rank, "")) for size, rank in _MPI.items())
    mpi = next(((int(size), int(rank)) for size, rank in counts if size.isdecimal() and rank.isdecimal()), (1, 0))
    if not flags["enable_distributed"]:
        if mpi[0] > 1:
            message = f"`mpirun` has started {mpi[0]} processes, which would each train alone in the same folder"
            flags.report("error", Code.MISSING_KEY, message, ["enable_distributed"], "add `--enable_distributed`")
        return Processes()
    folders = paths(flags, "rndv_filepath", must_exist=False)
    if not folders and mpi[0] == 1 and is_one_of_several():  # as under torchrun
        return Processes(int(os.environ["WORLD_SIZE"]))
    size, rank = mpi if mpi[0] > 1 and not folders else (flags["world_size"], flags["world_rank"])
    if not 0 <= rank < size:
        message, help = f"there is no process {rank} among {size}", "count `world_rank` from 0, below `world_size`"
        flags.report("error", Code.INVALID_VALUE, message, ["world_rank", "world_size"], help)
    elif size > 1 and (folders or mpi[0] > 1):
        run = run_folder(flags)
        meeting = (folders[0] if folders else run.parent) / f".{run.name}.rendezvous"
        own = {"WORLD_SIZE": size, "RANK": rank, "LOCAL_RANK": rank % max(flags["max_devices_per_node"], 1)}
        return Processes(size, environment={name: str(value) for name, value in (own | {RENDEZVOUS: meeting}).items()})
    elif rank:
        message = "this process has no way to find the others"
        help = "give all of them one folder in `--rndv_filepath`; or start only the first, which then starts the others"
        flags.report("error", Code.MISSING_KEY, message, ["world_rank"], help)
    else:
        return Processes(size, devices=size)
    return Processes()
