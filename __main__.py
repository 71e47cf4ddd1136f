"""`python -m dubio` is the `dubio` command."""

import sys

from .cli.app import main

if __name__ == "__main__":
    sys.exit(main())
