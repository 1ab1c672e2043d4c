"""Worker processes that end with the program that started them."""

import os
import threading
import time
from typing import Any

_WATCH_SECONDS = 0.5


def parallel(n_jobs: int, **options: Any) -> Any:
    """Return a `joblib.Parallel` of fresh processes. torch's threads and CUDA survive no fork."""
    import joblib

    with joblib.parallel_config("loky", initializer=_end_with, initargs=(os.getpid(),)):
        return joblib.Parallel(n_jobs, **options)


def _end_with(parent: int) -> None:
    """End this worker when its parent is gone, which a killed parent cannot see to."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        os._exit(1)

    # Only POSIX gives an orphan a new parent.
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
