"""Run the unfinished pieces of sweeps, on this machine or on Slurm."""

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import time as _now
from typing import TYPE_CHECKING, Any

import xarray as xr
from tqdm import tqdm

from cl_lib.model import validation
from cl_lib.sweeps import files

# torch is imported late throughout, so that the linear model's figures do not wait for it.
if TYPE_CHECKING:
    from cl_lib.networks.mnist import Digits
    from cl_lib.sweeps.sweep import Piece, Sweep

# A worker holds torch and all of MNIST, and four of them fit in 4 GB.
DEFAULT_WORKERS = 4
SLURM_DEFAULTS = {"time": 240, "mem": "4G", "cpus_per_task": 1}
_SLURM_POLL_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Where and how MNIST sweeps run. Each finished piece is saved, and never run again.

    Attributes:
        folder: Where the pieces are saved. On Slurm, every node must see it.
        data: The folder of the full MNIST set, as for `networks.load_mnist`.
        device: As for `networks.train`. On Slurm, "auto" is "cpu", and "cuda" asks for a GPU.
        jobs: How many pieces run at once. The default is one for each core, up to four, on a
            CPU; one on a GPU; and as many as Slurm allows.
        slurm: None runs here. A dict submits to Slurm, with these options of sbatch in
            submitit's spelling, such as ``{"partition": "gpu", "time": 60}``.
        minutes: On this machine, start no piece after so long, and raise `TimeoutError`.
        progress: Whether to show a progress bar on stderr.

    >>> Runner(folder="runs", slurm={"partition": "short"}).slurm
    {'partition': 'short'}
    """

    folder: str | os.PathLike[str] = "runs"
    data: str | os.PathLike[str] | None = None
    device: str = "auto"
    jobs: int | None = None
    slurm: Mapping[str, Any] | None = None
    minutes: float | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.jobs is not None:
            validation.whole_number("jobs", self.jobs, 1)
        if self.minutes is not None:
            validation.positive_number("minutes", self.minutes)
        if self.slurm is not None:
            validation.instance("slurm", self.slurm, Mapping, "None, or a dict of options")
            validation.one_of("device, on Slurm,", self.device, ("auto", "cpu", "cuda"))
            if self.minutes is not None:
                raise ValueError("minutes limits only local work; on Slurm, set the option time")


def run(sweeps: Sequence["Sweep"], runner: Runner) -> list[xr.Dataset]:
    """Finish the sweeps, and return their results."""
    if pending := unfinished(sweeps, runner):
        _finish(pending, runner)
    device = device_of(runner)
    return [
        sweep.join(
            {
                label: [files.read(_path(piece, runner)) for piece in pieces]
                for label, pieces in sweep.pieces(device).items()
            }
        )
        for sweep in sweeps
    ]


def unfinished(sweeps: Sequence["Sweep"], runner: Runner) -> list["Piece"]:
    """Return the pieces that are not saved yet."""
    device = device_of(runner)
    pieces = (piece for s in sweeps for group in s.pieces(device).values() for piece in group)
    return [piece for piece in dict.fromkeys(pieces) if not _path(piece, runner).exists()]


def device_of(runner: Runner) -> str:
    """Return the device that the pieces will run on."""
    from cl_lib.networks.devices import choose_device

    if runner.slurm is None:
        return str(choose_device(runner.device))
    return "cpu" if runner.device == "auto" else runner.device


def workers_of(runner: Runner) -> int:
    """Return how many pieces run at once on this machine."""
    import joblib

    on_cpu = device_of(runner) == "cpu"
    return runner.jobs or (min(joblib.cpu_count(), DEFAULT_WORKERS) if on_cpu else 1)


def _finish(pending: list["Piece"], runner: Runner) -> None:
    from cl_lib.networks import mnist

    data = None
    if any(piece.profile.full_data for piece in pending):
        # Missing digits are reported here, and not by every worker.
        data = mnist.data_folder(runner.data).resolve()
        mnist.load_mnist(data)
    _folder(runner).mkdir(parents=True, exist_ok=True)
    tasks = [(piece, _path(piece, runner), data) for piece in pending]
    total = sum(piece.epochs for piece in pending)
    with tqdm(total=total, unit="epoch", smoothing=0, disable=not runner.progress) as bar:
        for epochs in (_here if runner.slurm is None else _on_slurm)(tasks, runner):
            bar.update(epochs)
    if left := sum(not path.exists() for _, path, _ in tasks):
        raise TimeoutError(
            f"stopped after {runner.minutes:g} minutes with {left} of {len(tasks)} pieces left; "
            "the same command goes on from here"
        )


_Task = tuple["Piece", Path, Path | None]


def _here(tasks: list[_Task], runner: Runner) -> Iterator[int]:
    import joblib

    deadline = _now() + 60 * (runner.minutes or float("inf"))
    # Fresh processes, never forked ones, which torch's threads and CUDA do not survive.
    parallel = joblib.Parallel(workers_of(runner), "loky", return_as="generator_unordered")
    yield from parallel(joblib.delayed(_work)(*task, deadline) for task in tasks)


def _on_slurm(tasks: list[_Task], runner: Runner) -> Iterator[int]:
    import submitit

    logs = _folder(runner) / "slurm"
    options: dict[str, Any] = {"job_name": "cl-lib", **SLURM_DEFAULTS}
    options |= {"gpus_per_node": 1} if runner.device == "cuda" else {}
    options |= {"array_parallelism": runner.jobs} if runner.jobs else {}
    try:
        executor = submitit.SlurmExecutor(logs)
        executor.update_parameters(**options | dict(runner.slurm or {}))
        jobs = executor.map_array(_work, *zip(*tasks, strict=True))
    except RuntimeError as error:
        raise OSError(f"could not submit to Slurm: {error}") from error
    try:
        for job in submitit.helpers.as_completed(jobs, poll_frequency=_SLURM_POLL_SECONDS):
            if job.exception() is None:
                yield job.result()
    except KeyboardInterrupt:
        for job in jobs:
            job.cancel(check=False)
        raise
    if failed := [job for job in jobs if job.exception() is not None]:
        raise OSError(
            f"{len(failed)} of {len(jobs)} Slurm jobs failed, first {failed[0].job_id}, whose log "
            f"is in {logs}; the others are saved, and the same command submits what is left"
        )


def _work(piece: "Piece", path: Path, data: Path | None, deadline: float = float("inf")) -> int:
    """Compute and save one piece; return the number of epochs trained."""
    if _now() > deadline:
        return 0
    files.write(piece.compute(_digits(data if piece.profile.full_data else None)), path)
    return piece.epochs


@functools.lru_cache(maxsize=1)
def _digits(folder: Path | None) -> "Digits":
    from cl_lib.networks import load_mnist

    return load_mnist(folder, full=folder is not None)


def _folder(runner: Runner) -> Path:
    return Path(runner.folder).expanduser().resolve()


def _path(piece: "Piece", runner: Runner) -> Path:
    return _folder(runner) / f"{piece.key}.nc"
