"""``python -m brisvox``."""

import sys

from brisvox._cli import main

sys.exit(main())
