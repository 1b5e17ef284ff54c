"""`hct-job`, made to stand still or to die at a chosen moment, so that no trial has to race it.

TRIAL_GATE=FOLDER   Each actor trains one fit. In its second it leaves FOLDER/<node ID>.<pid>.held, and waits until
                    FOLDER/open exists.
TRIAL_CRASH=MEMBER  An actor dies by SIGKILL whenever it is given a fit of MEMBER.
TRIAL_KILL=CALL:NAME  SIGKILL just before job.store.storage.CALL on a URL that ends in NAME.
"""

import os
import signal
import time
from pathlib import Path

from job.cli.main import main
from job.store import storage


def hold_fits(folder):
    from job.compute import actors
    from job.compute.trainer import Trainer as Original

    class Trainer(Original):
        fits = 0

        def fit(self, *arguments):
            self.fits += 1
            if self.fits == 2:
                (folder / f"{self.node()}.{os.getpid()}.held").touch()
                while not (folder / "open").exists():
                    time.sleep(0.05)
            return super().fit(*arguments)

    actors.Trainer = Trainer


def crash_fits(name):
    from job.compute import actors
    from job.compute.trainer import Trainer as Original

    class Trainer(Original):
        def fit(self, member, *arguments):
            if member.name == name:
                os.kill(os.getpid(), signal.SIGKILL)
            return super().fit(member, *arguments)

    actors.Trainer = Trainer


def die_before(call, name):
    original = getattr(storage, call)

    def wrapper(url, *arguments):
        if url.endswith(name):
            os.kill(os.getpid(), signal.SIGKILL)
        return original(url, *arguments)

    setattr(storage, call, wrapper)


if __name__ == "__main__":
    if "TRIAL_GATE" in os.environ:
        hold_fits(Path(os.environ["TRIAL_GATE"]))
    if "TRIAL_CRASH" in os.environ:
        crash_fits(os.environ["TRIAL_CRASH"])
    if "TRIAL_KILL" in os.environ:
        die_before(*os.environ["TRIAL_KILL"].split(":"))
    main()
