"""The state occupation probabilities of some patients, carried from step to step.

In a step, the endings act for half of it, then each event for all of it, then the endings again (Strang's splitting).
No probability is ever negative or lost, so the outcomes agree with each other, and each is monotone in time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hct.arrays import Bools, Floats, Ints
from hct.course.hazards import Hazards
from hct.course.known import Known
from hct.course.states import Transition

LEAST_HAZARD = 1e-12  # in a step, so that whatever is known to have happened can have


@dataclass(frozen=True)
class _Intensity:
    """The hazard of one transition, for these patients."""

    transition: Transition
    baseline: Floats  # [steps, sources]
    relative: Floats  # [steps, patients]

    def cumulative(self, step: int, sources: Bools, length: Floats) -> Floats:
        """[sources, patients]: over each patient's `length` of this step."""
        return np.outer(self.baseline[step, sources], self.relative[step] * length)


class Occupation:
    """Call `start_in` or `condition_on` first, and then `curves`."""

    def __init__(self, hazards: Hazards, design: Floats, applies: dict[str, Bools]) -> None:
        """`applies` says to which patients an event can come, where that is not all."""
        self.states = hazards.states
        self.knots = np.array(self.states.knots)
        self.intensities = []
        for transition, hazard in zip(self.states.transitions, hazards.by_transition, strict=True):
            relative = np.exp(hazard.log_relative(design))
            if transition.event in applies:
                relative[:, ~applies[transition.event]] = 0
            self.intensities.append(_Intensity(transition, hazard.arrays.baseline, relative))
        self.probabilities = np.zeros((len(self.states.all), len(design)))  # [states, patients]
        self.is_reached = np.zeros(len(self.states.all), dtype=bool)  # the other states are skipped

    def start_in(self, state: Ints) -> None:
        self.probabilities[state, np.arange(len(state))] = 1
        self.is_reached[state] = True

    def condition_on(self, known: Known) -> None:
        """Go from the transplant to the day, given that the patients have lived to it with what is known."""
        states = self.states
        self.start_in(np.zeros(len(known.day), dtype=np.int64))
        has = [states.has(event.name) for event in states.followed]
        remembers = [states.remembers(event.name) for event in states.followed]
        no_event_sets = np.empty((0, len(states.all)))
        for step in range(states.step_of(known.day.max()) + 1):
            start, stop = np.minimum(self.knots[step : step + 2, None], known.day)
            self._advance(step, stop - start, no_event_sets, LEAST_HAZARD)
            for event in range(len(states.followed)):
                has_come = known.onset[event] <= stop
                is_free = ~has_come & (known.free_until[event] > (start + stop) / 2)
                if has_come.any() or is_free.any():
                    is_possible = np.where(has[event][remembers[event], None], ~is_free, ~has_come)
                    # The states that have forgotten the event are neither more nor less likely for it.
                    self._restrict(remembers[event], is_possible)
            self.probabilities /= self.probabilities.sum(axis=0)
            self.is_reached[:] = self.probabilities.any(axis=1)

    def multiply_hazards(self, ratios: Sequence[Floats | float]) -> None:
        """Of each transition, from now on."""
        self.intensities = [
            replace(intensity, relative=intensity.relative * ratio)
            for intensity, ratio in zip(self.intensities, ratios, strict=True)
        ]

    def curves(self, day: Floats, is_free: Floats, times: Floats) -> Floats:
        """As `integrate` gives them. `is_free` [event sets, states] is 1 for the states with none of a set's events."""
        first, last = self.states.step_of([day.min(), max(times.max(initial=0), day.max())])
        knots = np.maximum(self.knots[first : last + 2, None], day)  # [knots, patients]
        at_knots = np.zeros((len(knots), len(is_free), 1 + len(self.states.endings), len(day)))
        alive = at_knots[:, :, 0]
        ended = at_knots[:, :, 1:]
        alive[0] = is_free @ self.probabilities
        for knot, length in enumerate(np.diff(knots, axis=0)):
            ended[knot + 1] = ended[knot] + self._advance(first + knot, length, is_free)
            alive[knot + 1] = is_free @ self.probabilities

        # Within a step, the curves are linear.
        patient = np.arange(len(day))[:, None]
        step = (self.states.step_of(times) - first).clip(0, len(knots) - 2)
        start, stop = knots[step, patient], knots[step + 1, patient]
        elapsed = ((times - start) / np.maximum(stop - start, 1e-300)).clip(0, 1)[:, :, None, None]
        before, after = at_knots[step, :, :, patient], at_knots[step + 1, :, :, patient]
        return np.asarray((before + elapsed * (after - before)).transpose(2, 3, 0, 1).clip(0, 1))

    def _restrict(self, states: Bools, is_possible: Bools) -> None:
        """Share the probability of these states among those of them that are possible for each patient, if any is."""
        before = self.probabilities[states]
        kept = np.where(is_possible, before, 0.0)
        total_kept = kept.sum(axis=0)
        rescaled = kept * (before.sum(axis=0) / (total_kept + 1e-300))
        self.probabilities[states] = np.where(total_kept > 0, rescaled, before)

    def _advance(self, step: int, length: Floats, is_free: Floats, least_hazard: float = 0.0) -> Floats:
        """Gives [event sets, endings, patients]: the probability of each ending in this step, free of each set."""
        in_first_half = self._end(step, length / 2, is_free)
        events = [intensity for intensity in self.intensities if not intensity.transition.is_ending]
        if step % 2:  # two events that race each other go first in turn
            events.reverse()
        for intensity in events:
            self._move(intensity, step, length, least_hazard)
        return in_first_half + self._end(step, length / 2, is_free)

    def _move(self, intensity: _Intensity, step: int, length: Floats, least_hazard: float) -> None:
        """Let one event act."""
        transition = intensity.transition
        assert transition.targets is not None
        if not least_hazard and not intensity.baseline[step].any():
            return
        is_active = self.is_reached[transition.sources]
        if not is_active.any():
            return
        sources = transition.sources[is_active]
        targets = transition.targets[step, is_active]
        floor = np.where(length > 0, least_hazard, 0.0)
        before = self.probabilities[sources]
        staying = before * np.exp(-floor - intensity.cumulative(step, is_active, length))
        self.probabilities[sources] = staying
        moved = before - staying
        if transition.is_merging:
            targets, target_of_source = np.unique(targets, return_inverse=True)
            moved = (target_of_source == np.arange(len(targets))[:, None]) @ moved
        self.probabilities[targets] += moved
        self.is_reached[targets] = True

    def _end(self, step: int, length: Floats, is_free: Floats) -> Floats:
        """Let the endings compete: those before the grave event, then those after it. Gives what `_advance` does."""
        ended = np.zeros((len(is_free), len(self.states.endings), len(length)))
        endings = [intensity for intensity in self.intensities if intensity.transition.is_ending]
        for is_after_grave in (False, True):
            competing = [ending for ending in endings if ending.transition.is_after_grave == is_after_grave]
            if not competing:
                continue
            at_risk = competing[0].transition.sources  # they all have the same
            is_active = self.is_reached[at_risk]
            if not is_active.any():
                continue
            sources = at_risk[is_active]
            hazards = [ending.cumulative(step, is_active, length) for ending in competing]
            total = sum(hazards[1:], hazards[0])
            before = self.probabilities[sources]
            staying = before * np.exp(-np.minimum(total, 30))
            self.probabilities[sources] = staying
            for cause, hazard in enumerate(hazards):
                share = hazard / np.maximum(total, 1e-300) if len(hazards) > 1 else 1.0
                ended[:, cause] += is_free[:, sources] @ ((before - staying) * share)
        return ended
