"""`python -m cl_lib` is the `cl-lib` command."""

import sys

from cl_lib.cli import main

if __name__ == "__main__":
    sys.exit(main())
