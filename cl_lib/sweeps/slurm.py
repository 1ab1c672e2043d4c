"""Run a function over many arguments as one Slurm job array."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

DEFAULTS = {"job_name": "cl-lib", "time": 240, "mem": "4G", "cpus_per_task": 1}
GPU_DEFAULTS = {"gpus_per_node": 1}
# Other ways to ask for the same thing, which Slurm refuses beside the default or adds to it.
_ALTERNATIVES = {
    "mem": {"mem_per_cpu", "mem_per_gpu"},
    "cpus_per_task": {"cpus_per_gpu"},
    "gpus_per_node": {"gpus", "num_gpus", "gpus_per_task", "gpus_per_socket", "gres"},
}
_POLL_SECONDS = 5


def with_defaults(given: Mapping[str, Any], gpu: bool) -> dict[str, Any]:
    """Add the defaults that nothing given replaces. submitit leaves out an option that is None.

    >>> with_defaults({"mem_per_cpu": "2G", "time": None}, gpu=False)
    {'job_name': 'cl-lib', 'time': None, 'cpus_per_task': 1, 'mem_per_cpu': '2G'}
    """
    flat = {**given, **(given.get("additional_parameters") or {})}
    asked = {name.replace("-", "_") for name, value in flat.items() if value is not None}
    if "gpu" not in str(flat.get("gres")):
        asked.discard("gres")
    defaults = DEFAULTS | (GPU_DEFAULTS if gpu else {})
    kept = {k: v for k, v in defaults.items() if asked.isdisjoint(_ALTERNATIVES.get(k, ()))}
    return kept | dict(given)


def as_completed(
    work: Callable[..., int], tasks: Sequence[Sequence[Any]], logs: Path, options: dict[str, Any]
) -> Iterator[int]:
    """Submit a job for each task's arguments, and yield what each returns as it ends."""
    import submitit

    try:
        executor = submitit.SlurmExecutor(logs)
        executor.update_parameters(**options)
        jobs = executor.map_array(work, *zip(*tasks, strict=True))
    except RuntimeError as error:
        raise OSError(f"could not submit to Slurm: {error}") from error
    try:
        for job in submitit.helpers.as_completed(jobs, poll_frequency=_POLL_SECONDS):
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
