"""`python -m stavos`."""

import sys

from stavos.cli import run

if __name__ == "__main__":
    sys.exit(run())
