"""Where the program starts."""

import signal


def start() -> None:
    # Until a command handles Ctrl-C itself, it ends the program at once, and prints no traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    import faulthandler

    from job.cli.main import main

    faulthandler.enable()  # a crash in a native library leaves the line on which it happened
    main(prog_name="hct-job")


if __name__ == "__main__":
    start()
