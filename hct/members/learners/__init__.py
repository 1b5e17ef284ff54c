"""The learners. Each module in this folder is one: it defines `LEARNER`, and its name is the learner's name."""

import importlib
import pkgutil
from typing import Any

from hct.members.learner import Learner

LEARNERS: dict[str, Learner[Any]] = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").LEARNER
    for module in pkgutil.iter_modules(__path__)
}
