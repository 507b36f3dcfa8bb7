"""The `understudy` command."""

import os
import signal
import sys

from understudy import _native


def main() -> None:
    # The command handles Ctrl-C itself, and Python's handler would only wait for it to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not os.environ.get("UNDERSTUDY_PYTHON"):
        os.environ["UNDERSTUDY_PYTHON"] = sys.executable
    # Children run this folder by its path, because `-m` would search the working folder first.
    package = os.path.dirname(os.path.abspath(__file__))
    sys.exit(_native.run_command(["understudy", *sys.argv[1:]], sys.executable, package))


if __name__ == "__main__":
    main()
