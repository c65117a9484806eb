#!/usr/bin/env python3
"""The BIDS App entry point, the same as the ``petsubspace`` command."""

import sys

from petsubspace.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
