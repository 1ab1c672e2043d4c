"""Run the slow experiments named as arguments, or all of them, and store them in the package."""

import sys

from cl_lib.sweeps import linear, store

if __name__ == "__main__":
    for name in sys.argv[1:] or linear.EXPERIMENTS:
        store.write(store.load(name, recompute=True), store.FOLDER / f"{name}.nc")
        print("Stored", name)
