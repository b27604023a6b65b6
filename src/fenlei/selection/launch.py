"""Setting a search up from what the user asked for, and running it to its end or to Ctrl-C."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.selection.clock import clock
from fenlei.selection.costs import Shape, feature_seconds, fit_seconds
from fenlei.selection.estimate import truth_of
from fenlei.selection.features.chain import KINDS, possible_kinds
from fenlei.selection.judge import Judge
from fenlei.selection.layout import Layout
from fenlei.selection.portfolio import portfolio_for
from fenlei.selection.proposals import Proposer
from fenlei.selection.results import Status, status_of
from fenlei.selection.runner import Runner, ThreadRunner
from fenlei.selection.search import Limits, Search
from fenlei.selection.units import Workload

# A number of trials is planned as if for this much time, so that the plan does not depend on the machine.
_SECONDS_FOR_TRIALS = 3600
_FITS_FOR_TRIALS = 75


@dataclasses.dataclass(frozen=True)
class SearchContext(FitContext):
    started: float = 0.0  # on the working clock
    watch: Callable[[Status], object] | None = None
    runner: Runner | None = None
    target: str | None = None

    @classmethod
    def of(cls, context: FitContext) -> SearchContext:
        return context if isinstance(context, cls) else cls(**vars(context), started=clock.now())


@dataclasses.dataclass(frozen=True)
class Request:
    models: Sequence[Any] | None
    features: str | Sequence[str]
    metric: str
    positive: int
    stakes: np.ndarray | None
    most_predict_seconds: float
    limits: Limits


def run_search(sample: Sample, request: Request, context: SearchContext) -> tuple[Search, bool]:
    """Also returns whether it was interrupted."""
    is_chosen, limits = request.features != "auto", request.limits
    if is_chosen and (unknown := [kind for kind in request.features if kind not in KINDS]):
        raise ValueError(f"there are no features named {unknown[0]!r}; the choices are {', '.join(KINDS)}")
    kinds = [kind for kind in possible_kinds(sample) if not is_chosen or kind in request.features]
    portfolio = portfolio_for(sample, request.models, kinds, is_chosen)
    runner = context.runner or ThreadRunner(context.threads)
    shape = Shape.of(sample)
    cost = fit_seconds(portfolio[0], shape) + feature_seconds(portfolio[0], shape)
    fits = _FITS_FOR_TRIALS if limits.trials else limits.left * runner.slots * runner.threads / cost
    layout = Layout.choose(sample, context, fits)
    judge = _judge(layout, request, context)

    def on_tick(search: Search) -> None:
        if context.watch:
            context.watch(status_of(search))

    was_interrupted = False
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        runner.open(Workload(sample, context.plan, layout.splits, context.seed))
        try:
            seconds = _SECONDS_FOR_TRIALS if limits.trials else limits.left * runner.slots
            options = seconds, runner.threads, bool(limits.trials), context.seed
            proposer = Proposer(portfolio, [] if is_chosen else kinds, layout, judge, *options)
            search = Search(layout, judge, proposer, runner, limits, context, on_tick)
            try:
                search.run()
            except KeyboardInterrupt:
                if not (was_interrupted := bool(search.leaders[0])):
                    raise
                search.stop()
        finally:
            runner.close()
    if not search.leaders[0]:
        raise ValueError(f"every candidate failed; {search.trials[0].candidate.name}: {search.trials[0].cause}")
    return search, was_interrupted


def _judge(layout: Layout, request: Request, context: FitContext) -> Judge:
    sample, held = layout.sample, layout.held
    groups = None if context.plan.groups is None else context.plan.groups[sample.rows[held]]
    truth = truth_of(sample.y[held], sample.weights[held], groups, context.random(), request.positive)
    priors = sample.class_totals() / sample.weights.sum()
    return Judge(truth, layout.parts(context), priors, request.metric, request.stakes, request.most_predict_seconds)
