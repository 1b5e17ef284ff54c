"""Where the program starts."""

import atexit
import faulthandler
import gc
import signal
import sys


def start() -> None:
    # Until a command handles Ctrl-C itself, it ends the program at once, and prints no traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The libraries make many objects that last to the end. Searching them for garbage slows a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if sys.argv[1:2] == ["predict"]:
        gc.set_threshold(400_000)  # more than it makes in all for a few patients
    if sys.argv[1:2] in (["predict"], ["evaluate"], ["recalibrate"], ["serve"]):
        # Only training needs scikit-learn, but LightGBM and XGBoost load it if they can, which takes half a second.
        sys.modules["sklearn"] = None  # type: ignore[assignment]

    from job.cli.main import main

    faulthandler.enable()  # a crash in a native library leaves the line on which it happened
    main(prog_name="hct-job")


if __name__ == "__main__":
    start()
