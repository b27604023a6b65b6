"""What a search has found, so far or in the end: its leaderboard, and its blend as a model."""

import dataclasses
import math
from typing import Any

import numpy as np

from fenlei.selection.blend import Blend, Learner, Member
from fenlei.selection.clock import clock
from fenlei.selection.estimate import CROSS_VALIDATED, INDEPENDENT, estimate_of_one
from fenlei.selection.search import Search
from fenlei.selection.trial import Trial

_MOST_WORK_FOR_AN_INTERVAL = 3_000_000
_LEAST_WEIGHT_FOR_BOTH = 0.25  # with less, a member that has been refitted is not worth its folds' time at prediction


@dataclasses.dataclass(frozen=True)
class Status:
    """A search as it runs. Its leaderboard lacks the intervals."""

    done: float  # a share of the budget or of the trials
    metric: str
    leaderboard: list[dict[str, Any]]
    running: list[str]
    failed: list[str]
    tried: int


def name_of_trial(trial: Trial) -> str:
    rows = trial.candidate.most_rows
    return trial.candidate.name + (f" (on {rows:,} rows)" if rows else "")


def leaders(search: Search) -> list[tuple[Trial, dict[str, Any]]]:
    """Each family's best, the members of the blend and the user's own estimators, the best first."""
    (scored, choice), metric = search.leaders, search.judge.metric
    weights = {scored[at]: weight for at, weight in choice.weights.items()} if choice else {}
    ranked = sorted((t.standing.penalties[0], t.number, t, t.standing) for t in scored if t.standing)
    families, entries = set(), []
    for penalty, _, trial, standing in ranked:
        if standing.family not in families or trial in weights or trial.candidate.is_given:
            families.add(standing.family)
            score = None if math.isinf(penalty) or penalty > 1e300 else float(abs(penalty))
            entry = {"name": name_of_trial(trial), "family": standing.family, metric: score}
            entry |= {"fit_seconds": trial.fit_seconds, "predict_seconds": standing.predict_seconds}
            entries.append((trial, entry | {"weight": weights.get(trial, 0.0)}))
    return entries


def status_of(search: Search) -> Status:
    limits, trials = search.limits, search.trials
    ended = sum(trial.state != "running" for trial in trials)
    done = ended / limits.trials if limits.trials else (clock.now() - limits.started) / limits.seconds
    running, failed = ([name_of_trial(t) for t in trials if t.state == state] for state in ("running", "failed"))
    return Status(min(done, 1), search.judge.metric, [entry for _, entry in leaders(search)], running, failed, ended)


def reach_of(search: Search) -> tuple[float, float]:
    return CROSS_VALIDATED if len(search.layout.splits) > 1 else INDEPENDENT


def interval_of(search: Search, trial: Trial, random: np.random.Generator) -> dict[str, float | None]:
    judge, standing = search.judge, trial.standing
    assert standing is not None
    probabilities = standing.calibrations[0].apply(standing.probabilities)
    predicted = (probabilities * judge.stakes_of(probabilities, 0)).argmax(axis=1)
    options: dict[str, Any] = {"predicted": predicted, "reach": reach_of(search), "work": _MOST_WORK_FOR_AN_INTERVAL}
    scores = estimate_of_one(judge.truth, probabilities, random, [judge.metric], **options)[judge.metric]
    return {"low": scores["low"], "high": scores["high"]}


def _final_fits(search: Search, trial: Trial, weight: float) -> list[tuple[float, list[Learner]]]:
    """Shares of a member's weight, each with the fits that it averages."""
    splits = sorted(trial.outcomes) if search.may_average_folds else [0]
    on_splits = [trial.outcomes[split].learner for split in splits]
    if trial not in search.refits:
        return [(1.0, on_splits)]
    share = trial.candidate.traits.fold_share * search.may_average_folds * (weight >= _LEAST_WEIGHT_FOR_BOTH)
    return [(1 - share, [search.refits[trial]])] + [(share, on_splits)] * (share > 0)


def _learned_rows(search: Search, trial: Trial) -> int:
    has_seen_all = trial in search.refits or (search.may_average_folds and not trial.candidate.most_rows)
    return len(search.layout.sample) if has_seen_all else trial.outcomes[0].rows


def blends_of(search: Search) -> tuple[Blend, Blend, int]:
    """The model; the same as fitted on the first split alone; and the rows that its heaviest member learned from."""
    scored, choice = search.leaders
    assert choice is not None
    final, first, rows = [], [], []
    for at, weight in sorted(choice.weights.items(), key=lambda item: -item[1]):
        trial, candidate, standing = scored[at], scored[at].candidate, scored[at].standing
        assert standing is not None
        recipe, calibration = (name_of_trial(trial), candidate.estimator, candidate.features), standing.calibrations[0]
        final += [
            Member(*recipe, weight * share, calibration, fits) for share, fits in _final_fits(search, trial, weight)
        ]
        first.append(Member(*recipe, weight, calibration, [trial.outcomes[0].learner]))
        rows.append(_learned_rows(search, trial))
    doubt = search.judge.doubt
    return Blend(final, choice.calibration, doubt), Blend(first, choice.calibration, doubt), rows[0]
