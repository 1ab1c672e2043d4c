"""What the benchmarks share."""

import resource
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context


def in_fresh_process(work: Callable[[], object]) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of some work, with cold caches.

    A child starts out with its parent's peak, so call this before any large allocation.
    """
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_measured, work).result()


def report(targets: Mapping[str, bool]) -> int:
    """Print each target, and return the exit status: 1 if one was missed."""
    for text, met in targets.items():
        print("met:   " if met else "MISSED:", text)
    return 0 if all(targets.values()) else 1


def _measured(work: Callable[[], object]) -> tuple[float, float]:
    start = time.perf_counter()
    work()
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    return time.perf_counter() - start, peak
