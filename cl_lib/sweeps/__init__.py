"""Experiments that are too slow to run with every build, and their stored results."""

from cl_lib.sweeps.runner import Runner
from cl_lib.sweeps.store import load

__all__ = ["Runner", "load"]
