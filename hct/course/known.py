"""What a patient's history says of their state on the day of a prediction."""

from dataclasses import dataclass

import numpy as np

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Patients
from hct.cohort.clock import Clock
from hct.course.states import States


@dataclass(frozen=True)
class Known:
    """For each followed event and each patient: [events, patients]."""

    day: Floats  # [patients]
    onset: Floats  # inf unless it is known to have come by the day
    free_until: Floats  # it had not come before this time

    @staticmethod
    def of(patients: Patients, states: States, clock: Clock) -> "Known":
        onset = np.full((len(states.followed), len(patients)), np.inf)
        free_until = np.zeros(onset.shape)
        day = patients.day
        if day is None:
            return Known(np.zeros(len(patients)), onset, free_until)
        for place, facts in enumerate(states.followed):
            event = patients.history.events[facts.name]
            status = np.where(day > 0, event.status(day, clock), 0)
            middle = (event.onset - facts.resolution / 2).clip(min=0)  # as the hazards learned it
            onset[place] = np.where(status == 1, np.minimum(middle, day), np.inf)
            free_until[place] = np.where(np.isnan(status), np.nan_to_num(event.until), np.minimum(onset[place], day))
        names = [facts.name for facts in states.followed]
        for place, facts in enumerate(states.followed):
            for implied in map(names.index, facts.implies):
                # With an event has come what it implies, and whoever is free of that is free of the event.
                onset[implied] = np.minimum(onset[implied], onset[place])
                free_until[implied] = np.minimum(free_until[implied], onset[implied])
                never_had = np.isinf(onset[implied])
                free_until[place, never_had] = np.maximum(free_until[place], free_until[implied])[never_had]
        return Known(day, onset, free_until)

    @property
    def is_complete(self) -> Bools:
        """For each patient, whether the status of every event is known on the day."""
        return np.asarray((np.isfinite(self.onset) | (self.free_until >= self.day)).all(axis=0))

    def state(self, states: States) -> Ints:
        """Each patient's, counting only the events that are known to have come."""
        names = [facts.name for facts in states.followed]
        grave_onset = self.onset[names.index(states.grave)] if states.grave else self.day
        return states.find(np.isfinite(self.onset), states.step_of(grave_onset))

    def take(self, rows: Ints) -> "Known":
        return Known(self.day[rows], self.onset[:, rows], self.free_until[:, rows])
