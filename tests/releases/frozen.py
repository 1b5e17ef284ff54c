"""The runs that earlier releases stored, with what those releases predicted and evaluated from them.

`freeze_formatN.py` wrote the contents of `formatN.tar.xz`. They were then packed, in their folder, with:

    tar --create --xz --sort=name --owner=0 --group=0 --numeric-owner --file ../formatN.tar.xz *
"""

import atexit
import shutil
import tarfile
import tempfile
from functools import cache
from pathlib import Path


@cache
def frozen(format_version):
    """The folder of that format's runs. All tests share it, so copy whatever is to be changed."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    with tarfile.open(Path(__file__).with_name(f"format{format_version}.tar.xz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Python has it from 3.11.4
        archive.extractall(folder)
    return folder
