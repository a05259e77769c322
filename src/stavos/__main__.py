"""`python -m stavos`."""

import sys

from stavos.cli import main

if __name__ == "__main__":
    sys.exit(main())
