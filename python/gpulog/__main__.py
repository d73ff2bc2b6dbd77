"""`python -m gpulog` runs the `gpulog` command that was installed with this package."""

import os
import signal
import sys

from ._shim import Unavailable, installed_command


def main() -> None:
    # Python ignores these two signals, and a program under `gpulog run` would inherit that.
    for ignored in [signal.SIGPIPE, signal.SIGXFSZ]:
        signal.signal(ignored, signal.SIG_DFL)
    try:
        command = str(installed_command())
        os.execv(command, [command, *sys.argv[1:]])
    except (Unavailable, OSError) as error:
        sys.exit(f"gpulog: {error}")


if __name__ == "__main__":
    main()
