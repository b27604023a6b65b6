"""The search: keeps a runner's slots filled with units until the trials, the time or the hope of a gain run out.

A trial runs its first split, is then judged against the trials before it, and runs the others only if it has a chance.
Under a number of trials, each decision waits for exactly the outcomes that it depends on. So the result is the same
whatever the number of slots, and the order in which units end.
"""

import dataclasses
import math
from collections.abc import Callable, Hashable

import numpy as np

from fenlei.base.context import FitContext
from fenlei.ensemble.boosting.defaults import MOST_ROUNDS
from fenlei.selection.blend import Learner
from fenlei.selection.calibration import Calibrator
from fenlei.selection.clock import clock
from fenlei.selection.judge import Choice, Judge, Standing, eligible
from fenlei.selection.layout import Layout
from fenlei.selection.proposals import Proposer
from fenlei.selection.runner import Runner
from fenlei.selection.trial import State, Trial, is_hopeless
from fenlei.selection.units import Outcome, Unit

_TICK = 0.05  # seconds between looks at the clock
_PATIENCE = 30  # tuned trials without a gain
_LEAST_GAIN, _LEAST_GAIN_IN_DEVIATIONS = 2e-4, 0.1
_CHEAP_SHARE = 0.08  # of the time: a family's first trial goes on even if hopeless, for the leaderboard
_LARGEST_REFIT_SHARE = 0.35
_REFIT_MARGIN = 1.25
_HURRY_AT = 0.85
_SECONDS_TO_RESAMPLE_A_ROW, _MOST_SECONDS_TO_RESAMPLE = 1.5e-6, 0.12


@dataclasses.dataclass(frozen=True)
class Limits:
    """Either a number of trials, or a time on the working clock."""

    trials: int | None
    started: float
    seconds: float

    @property
    def left(self) -> float:
        return math.inf if self.trials else self.started + self.seconds - clock.now()


@dataclasses.dataclass(eq=False)
class _Flight:
    trial: Trial
    split: int | None
    started: float


class Search:
    def __init__(
        self,
        layout: Layout,
        judge: Judge,
        proposer: Proposer,
        runner: Runner,
        limits: Limits,
        context: FitContext,
        on_tick: Callable[[Search], object],
    ) -> None:
        self.layout, self.judge, self.limits = layout, judge, limits
        self._proposer, self._runner, self._context, self._on_tick = proposer, runner, context, on_tick
        self.trials: list[Trial] = []
        self.leaders: tuple[list[Trial], Choice | None] = [], None  # the scored trials, and their blend
        self.refits: dict[Trial, Learner] = {}
        self._flights: dict[Hashable, _Flight] = {}
        self._reserve = 0.0  # seconds, for the refits and the estimate
        self._closing = 0.0  # for the estimate alone
        self._record, self._last_gain = math.inf, 0  # the blend's loss, and the trial that it last fell at

    def run(self) -> None:
        while True:
            self._judge_openings()
            while len(self._flights) < self._runner.slots and (trial := self._ready_trial()):
                self._submit(trial, trial.waiting.pop(0))
            if not self._flights:
                break
            self._collect(self._take)
            self._end_late_trials()
        self._refit()

    def stop(self) -> None:
        for trial in self.trials:
            if trial.state == "running":
                self._end(trial, "unfinished")

    @property
    def _spare(self) -> float:
        return self.limits.left - self._reserve

    def _ready_trial(self) -> Trial | None:
        if trial := next((trial for trial in self.trials if trial.waiting), None):
            return trial
        is_stalled = self._proposer.is_tuning and len(self.trials) - self._last_gain > _PATIENCE
        is_solved = self._proposer.is_tuning and self._record < 2 * _LEAST_GAIN
        if len(self.trials) == self.limits.trials if self.limits.trials else is_stalled or is_solved:
            return None
        splits, slots = len(self.layout.splits), self._runner.slots
        backlog = sum(self._seconds_to_go(trial) for trial in self.trials if trial.state == "running")
        in_turn = 1 + math.ceil((splits - 1) / slots)
        trial = self._proposer.next(self.trials, min((self._spare * slots - backlog) / splits, self._spare / in_turn))
        if trial:
            trial.is_judged = not (self.trials or self.limits.trials)  # the quick start has no rival to wait for
            trial.waiting = list(range(splits if trial.is_judged else 1))
            self.trials.append(trial)
            self._last_gain = self._last_gain if self._proposer.is_tuning else len(self.trials)
        return trial

    def _seconds_to_go(self, trial: Trial) -> float:
        now = clock.now()
        done = sum(
            min(now - flight.started, trial.seconds) for flight in self._flights.values() if flight.trial is trial
        )
        return trial.seconds * (len(self.layout.splits) - len(trial.outcomes)) - done

    def _submit(self, trial: Trial, split: int | None) -> None:
        candidate = trial.candidate
        seed = self._context.child(trial.number).child(len(self.layout.splits) if split is None else split).seed
        unit = Unit(candidate.estimator, candidate.features, split, seed, candidate.most_rows)
        if candidate.finds_rounds and candidate.estimator.n_estimators != "auto":
            unit = dataclasses.replace(unit, stops_on_held_out=True)
            if not self.limits.trials:  # the clock knows better than a forecast how many rounds there is time for
                unbounded = candidate.with_parameters(n_estimators=MOST_ROUNDS).estimator
                unit = dataclasses.replace(unit, estimator=unbounded, seconds=_HURRY_AT * trial.most_seconds)
        self._flights[self._runner.submit(unit)] = _Flight(trial, split, clock.now())

    def _collect(self, take: Callable[[_Flight, Outcome | Exception], None]) -> None:
        for ticket in self._runner.wait(list(self._flights), _TICK):
            if flight := self._flights.pop(ticket, None):
                outcome: Outcome | Exception
                try:
                    outcome = self._runner.result(ticket)
                except Exception as error:  # a candidate may fail in any way, and the search goes on
                    outcome = error
                take(flight, outcome)
        self._context.checkpoint()
        self._on_tick(self)

    def _end(self, trial: Trial, state: State) -> None:
        trial.state, trial.waiting, trial.outcomes = state, [], {}
        for ticket in [ticket for ticket, flight in self._flights.items() if flight.trial is trial]:
            del self._flights[ticket]
            self._runner.cancel(ticket)

    def _take(self, flight: _Flight, outcome: Outcome | Exception) -> None:
        trial, split = flight.trial, flight.split
        if isinstance(outcome, Exception):
            trial.cause = " ".join(str(outcome).split()) or type(outcome).__name__
            self._end(trial, "failed")
            return
        assert split is not None
        trial.outcomes[split], asked = outcome, trial.candidate
        seconds = outcome.fit_seconds + outcome.predict_seconds
        trial.candidate, trial.seconds = asked.settled_by(outcome.learner.classifier), seconds + outcome.feature_seconds
        self._proposer.learn_from(trial, asked, seconds, trial.seconds >= _HURRY_AT * trial.most_seconds)
        if trial.candidate is not asked:  # the other splits need not search for the rounds
            trial.seconds = min(trial.seconds, self._proposer.forecast(trial.candidate))
        if split == 0:
            truth = self.judge.truth.take(self.layout.places[0])
            calibrator = Calibrator(outcome.probabilities, truth.y, self.judge.priors, asked.traits.floor)
            trial.opening = calibrator.fit(truth.weights / truth.weights.mean())[1]
        if len(trial.outcomes) == len(self.layout.splits):
            self._score(trial)

    def _judge_openings(self) -> None:
        for trial in self.trials:
            if trial.state != "running" or trial.is_judged or trial.opening is None:
                continue
            earlier = self.trials[: trial.number]
            if self.limits.trials and not all(rival.is_opened for rival in earlier):
                return
            rivals = [rival.opening for rival in earlier if rival.opening is not None]
            weights = self.judge.truth.weights[self.layout.places[0]]
            if not self._is_owed_a_score(trial) and is_hopeless(trial.opening, rivals, weights):
                self._end(trial, "dropped")
            else:
                trial.is_judged, trial.waiting = True, list(range(1, len(self.layout.splits)))

    def _is_owed_a_score(self, trial: Trial) -> bool:
        family = trial.candidate.family
        is_first = not any(earlier.candidate.family == family for earlier in self.trials[: trial.number])
        is_cheap = self._seconds_to_go(trial) <= _CHEAP_SHARE * self.limits.seconds * self._runner.slots
        return (
            trial.candidate.is_given or (is_first and (bool(self.limits.trials) or is_cheap)) or self._is_needed(trial)
        )

    def _is_needed(self, trial: Trial) -> bool:
        """Whether without it there might be no model at all. That depends on timing only where time does."""
        others = self.trials[: trial.number] if self.limits.trials else self.trials
        return not any(
            other.state == "scored" or (other.state == "running" and other.number < trial.number) for other in others
        )

    def _end_late_trials(self) -> None:
        """Those that cannot be scored on every split in the time that is left."""
        now, slots = clock.now(), self._runner.slots
        for flight in self._flights.values():
            if not flight.trial.candidate.finds_rounds:
                flight.trial.seconds = max(flight.trial.seconds, now - flight.started)
        for trial in self.trials:
            if trial.state == "running" and not self._is_needed(trial):
                is_flying = len(trial.outcomes) + sum(f.trial is trial for f in self._flights.values()) == len(
                    self.layout.splits
                )
                if self._spare <= 0 or (not is_flying and 0.8 * self._seconds_to_go(trial) / slots > self._spare):
                    self._end(trial, "unfinished")

    def _score(self, trial: Trial) -> None:
        started, outcomes = clock.now(), [trial.outcomes[split] for split in range(len(self.layout.splits))]
        predict_seconds = 1000 * min(outcome.predict_seconds / len(outcome.probabilities) for outcome in outcomes)
        probabilities = self.layout.pooled([outcome.probabilities for outcome in outcomes])
        trial.fit_seconds = float(np.median([outcome.fit_seconds for outcome in outcomes]))
        family, floor = trial.candidate.family, trial.candidate.traits.floor
        trial.standing = self.judge.standing(family, probabilities, floor, predict_seconds)
        trial.state, judged = "scored", clock.now()
        scored = [trial for trial in self.trials if trial.standing]
        choice = self.judge.choose(standings := standings_of(scored))
        self.leaders = scored, choice
        for at in set(range(len(scored))) - set(eligible(standings, 0, self.judge.most_predict_seconds)):
            scored[at].outcomes = {}
        self._note_gain(choice)
        resampling = min(_SECONDS_TO_RESAMPLE_A_ROW * probabilities.size, _MOST_SECONDS_TO_RESAMPLE)
        self._closing = 0.02 + resampling + (judged - started) + (len(self.judge.parts) + 2) * (clock.now() - judged)
        refit_seconds = sum(map(self._refit_seconds, self._wanted_refits())) / self._runner.slots
        most = (1 if self.layout.is_timed else _LARGEST_REFIT_SHARE) * self.limits.seconds
        self._reserve = self._closing + (refit_seconds if refit_seconds <= min(most, self.limits.left) else 0)

    def _note_gain(self, choice: Choice) -> None:
        truth = self.judge.truth
        losses = -np.log(choice.probabilities[np.arange(len(truth.y)), truth.y])
        least = max(_LEAST_GAIN, _LEAST_GAIN_IN_DEVIATIONS * losses.std() / math.sqrt(len(losses)))
        if (loss := np.average(losses, weights=truth.weights)) < self._record - least:
            self._record, self._last_gain = loss, len(self.trials)

    @property
    def may_average_folds(self) -> bool:
        return self.layout.covers_all_rows and math.isinf(self.judge.most_predict_seconds)

    def _wanted_refits(self) -> list[Trial]:
        """The members that gain from a fit on all rows, the heaviest first."""
        scored, choice = self.leaders
        members = [scored[at] for at in sorted(choice.weights, key=lambda at: -choice.weights[at])] if choice else []
        return [
            trial
            for trial in members
            if not trial.candidate.most_rows and trial.candidate.traits.fold_share * self.may_average_folds < 1
        ]

    def _refit_seconds(self, trial: Trial) -> float:
        growth = self._proposer.forecast(trial.candidate, len(self.layout.sample)) / self._proposer.forecast(
            trial.candidate
        )
        return _REFIT_MARGIN * trial.seconds * growth

    def _refit(self) -> None:
        """A refit that fails, or that there is no time for, leaves the splits' fits."""

        def keep(flight: _Flight, outcome: Outcome | Exception) -> None:
            if isinstance(outcome, Outcome):
                self.refits[flight.trial] = outcome.learner

        wanted = self._wanted_refits()
        while (wanted or self._flights) and (left := self.limits.left - self._closing) > 0:
            while wanted and len(self._flights) < self._runner.slots:
                if self._refit_seconds(trial := wanted.pop(0)) < _REFIT_MARGIN * left:
                    self._submit(trial, None)
            if self._flights:
                self._collect(keep)
        for ticket in self._flights:
            self._runner.cancel(ticket)
        self._flights.clear()


def standings_of(trials: list[Trial]) -> list[Standing]:
    return [trial.standing for trial in trials if trial.standing]
