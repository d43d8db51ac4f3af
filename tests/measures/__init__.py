"""Programs that measure the docs' figures. They are no tests, but use the tests' helpers."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent))
