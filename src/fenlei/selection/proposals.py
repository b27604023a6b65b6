"""What to try next: the portfolio, then variations on whatever the blend leans on; each cut to the time there is."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from fenlei.selection.candidates import Candidate
from fenlei.selection.costs import USUAL_TRAVEL, cut_to, feature_seconds, fit_seconds
from fenlei.selection.judge import Judge
from fenlei.selection.layout import Layout
from fenlei.selection.portfolio import quick_start
from fenlei.selection.trial import Trial
from fenlei.selection.tuning import is_tunable, near

# Shares of all the time that one candidate may take.
_SHARE_TO_START, _SHARE_FOR_A_GLANCE, _SHARE_TO_TUNE, _LARGEST_SHARE = 0.05, 0.015, 0.25, 0.7
_WORTH_OF_ALL_THE_TIME = 12
_SECONDS_TO_START = 0.1
_LAG = 12  # in a repeatable search, a proposal knows nothing of the last few trials, which may still be running
_ATTEMPTS = 20


def _identity(candidate: Candidate) -> str:
    return repr((type(candidate.estimator), candidate.estimator.get_params(deep=False), candidate.features))


class Proposer:
    """`seconds` is all the time of all the slots. A repeatable search forecasts by formula alone."""

    def __init__(
        self,
        portfolio: Sequence[Candidate],
        optional_kinds: Sequence[str],
        layout: Layout,
        judge: Judge,
        seconds: float,
        threads: int,
        is_repeatable: bool,
        seed: int,
    ) -> None:
        self._optional_kinds, self._layout, self._judge, self._seed = optional_kinds, layout, judge, seed
        self._is_repeatable, self._best = is_repeatable, portfolio[0]
        self._each = seconds / len(layout.splits)  # all the time, as seconds for one split
        self._travel, self._seen = USUAL_TRAVEL, set(map(_identity, portfolio))
        self._paces: dict[type | None, float] = {None: 1.0 if is_repeatable else threads**-0.7}  # measured / forecast
        self._queue = list(portfolio)
        if not is_repeatable:
            self._queue.sort(key=lambda one: -one.is_given or min(self.forecast(one), self._most(one)) / one.worth)
        self._portfolio_trials = 0

    @property
    def is_tuning(self) -> bool:
        return not self._queue

    def _pace(self, candidate: Candidate) -> float:
        return self._paces.get(type(candidate.estimator), self._paces[None])

    def forecast(self, candidate: Candidate, rows: int | None = None) -> float:
        """Seconds for one split, or for a fit on that many rows."""
        shape = self._layout.shape if rows is None else dataclasses.replace(self._layout.shape, rows=rows, held_rows=0)
        return self._pace(candidate) * (fit_seconds(candidate, shape, self._travel) + feature_seconds(candidate, shape))

    def learn_from(self, trial: Trial, asked: Candidate, seconds: float, ran_out: bool) -> None:
        """Takes a split's measured time, without that of its features, and what was `asked` of that split."""
        if self._is_repeatable:
            return
        done, model = trial.candidate, trial.candidate.estimator
        if done is not asked:
            self._travel = model.n_estimators * model.learning_rate * (2 if ran_out else 1.1)
            if asked.estimator.n_estimators == "auto":
                return  # its time included an inner cross-validation
            done = done.with_parameters(n_estimators=model.n_estimators + (0 if ran_out else model.n_iter_no_change))
        pace, kind = seconds / fit_seconds(done, self._layout.shape, self._travel), type(model)
        if seconds > 0.02:
            self._paces[kind] = math.sqrt(pace * self._paces.get(kind, pace))
            self._paces[None] *= (pace / self._paces[None]) ** 0.15

    def _most(self, candidate: Candidate) -> float:
        """The seconds that one split may take."""
        share = _LARGEST_SHARE if candidate is self._best else candidate.worth / _WORTH_OF_ALL_THE_TIME
        share = min(share, _LARGEST_SHARE / 2 if self._layout.is_timed else _LARGEST_SHARE)
        return self._each * (share if candidate.worth >= 0.8 else _SHARE_FOR_A_GLANCE)

    def _cut(self, candidate: Candidate, seconds: float) -> Candidate:
        return cut_to(candidate, self._layout.shape, seconds / self._pace(candidate), self._travel)

    def next(self, trials: Sequence[Trial], seconds: float) -> Trial | None:
        """A trial whose splits take at most `seconds` each; None if there is none, or none yet.

        Until one has been scored or is running, there is one whatever it takes.
        """
        must = not any(trial.state in ("running", "scored") for trial in trials)
        if not trials and not self._is_repeatable:
            return self._start()
        while self._queue:
            proposed = self._queue.pop(0)
            candidate = self._cut(proposed, most := min(seconds, self._most(proposed)))
            if proposed.is_given and self._is_repeatable:
                candidate = proposed
            elif candidate.most_rows and proposed is not self._best and not proposed.is_given:
                # On part of the rows it will hardly help a blend, but it shows what its family can do.
                if any(trial.candidate.family == proposed.family for trial in trials):
                    continue
                candidate = self._cut(proposed, most := min(seconds, _SHARE_FOR_A_GLANCE * self._each))
            is_due = proposed.is_given or (proposed is self._best and candidate.finds_rounds)
            if must or self.forecast(candidate) <= seconds or (is_due and seconds > 0):
                self._portfolio_trials = len(trials) + 1
                return Trial(len(trials), proposed, candidate, self.forecast(candidate), most)
        return self._variation(trials, min(seconds, _SHARE_TO_TUNE * self._each))

    def _start(self) -> Trial:
        proposed = quick_start(self._best)
        seconds = max(_SHARE_TO_START * self._each, _SECONDS_TO_START / len(self._layout.splits))
        candidate = self._cut(proposed, seconds)
        if proposed is self._best and not candidate.most_rows:
            self._queue.remove(proposed)
        return Trial(0, proposed, candidate, self.forecast(candidate), seconds)

    def _variation(self, trials: Sequence[Trial], seconds: float) -> Trial | None:
        known = trials[: max(self._portfolio_trials, len(trials) - _LAG)] if self._is_repeatable else trials
        if self._is_repeatable and any(trial.state == "running" for trial in known):
            return None
        scored = [trial for trial in known if trial.standing]
        if seconds <= 0 or not any(is_tunable(trial.proposed) for trial in scored):
            return None
        random, chances = np.random.default_rng([self._seed, len(trials)]), self._chances(scored)
        for _ in range(_ATTEMPTS):
            proposed = near(
                scored[random.choice(len(scored), p=chances)].proposed, len(trials), self._optional_kinds, random
            )
            candidate = self._cut(proposed, seconds)
            is_whole = not candidate.most_rows or all(trial.candidate.most_rows for trial in scored)
            if is_whole and self.forecast(candidate) <= seconds and _identity(proposed) not in self._seen:
                self._seen.add(_identity(proposed))
                return Trial(len(trials), proposed, candidate, self.forecast(candidate), seconds)
        return None

    def _chances(self, scored: Sequence[Trial]) -> np.ndarray:
        """Of being a parent: by weight in the blend, with a little for each family's best, and more if cheap."""
        standings = [trial.standing for trial in scored if trial.standing]
        chances, losses = np.zeros(len(scored)), np.array([standing.losses[0] for standing in standings])
        for at, weight in self._judge.blend_weights(standings).items():
            chances[at] = weight
        by_merit = sorted(range(len(scored)), key=lambda at: standings[at].penalties[0])
        chances[by_merit[0]] += 0.2
        for at in {type(scored[at].candidate.estimator): at for at in reversed(by_merit)}.values():
            closeness = losses.min() / max(losses[at], 1e-12)
            chances[at] += 0.15 * closeness**4 * (closeness > 0.7)
        for at, trial in enumerate(scored):
            # The quick start has a fixed number of rounds, which its variations would inherit.
            is_quick = trial.proposed.family == "boosting" and not trial.proposed.finds_rounds
            chances[at] *= (self.forecast(trial.candidate) + 0.02) ** -0.4 * (1e-6 if is_quick else 1)
            chances[at] = (chances[at] + 1e-12) * is_tunable(trial.proposed)
        return chances / chances.sum()
