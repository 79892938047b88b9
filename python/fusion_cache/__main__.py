"""The command `fusion-cache`, which is a program in this package."""

import os
import signal
import sys
from typing import NoReturn

from ._cache import TOOL


def main() -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(TOOL, [TOOL, *sys.argv[1:]])


if __name__ == "__main__":
    main()
