"""The model that is served: a run's own, or whichever run is the latest of an output folder."""

import logging
from collections.abc import Callable

from job.predicting import Model
from job.serving.about import edition_of
from job.serving.answering import Calculator
from job.store import runs

log = logging.getLogger(__name__)


class Served:
    def __init__(self, url: str, load: Callable[[str], Model]) -> None:
        self._url = url
        self._load = load
        self._is_output_folder = runs.find_manifest(url) is None
        self._calculator = Calculator(load(url))

    def calculator(self) -> Calculator:
        """Looks at the folder each time, so that no answer comes from a run that has been replaced or rolled back."""
        if self._is_output_folder:
            run = runs.resolve_run(self._url)
            if edition_of(runs.read_manifest(run)) != self._calculator.about.edition:
                self._calculator = Calculator(self._load(run))
                log.info("The calculator now answers from the run %s.", self._calculator.about.run_id)
        return self._calculator
