"""`python -m rawvid`, as torchrun needs it."""

import sys

from rawvid.benchmark.cli import main

sys.exit(main())
