"""``python -m brisvox``."""

import sys

from brisvox.cli import main

sys.exit(main())
