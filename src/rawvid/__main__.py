"""`python -m rawvid`, as torchrun needs it."""

import sys

from rawvid.cli import main

sys.exit(main())
