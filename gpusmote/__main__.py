"""``python -m gpusmote`` is the ``gpusmote`` command."""

import sys

from gpusmote.cli import main

if __name__ == "__main__":
    sys.exit(main())
