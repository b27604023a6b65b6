"""The search's portfolio, judged on sets that had no say in it.

    python -m benchmarks.portfolio [--write [PAGE]]

Each candidate is fitted once on each set. Its predictions stay on disk, and every blend is replayed from them.
"""

import argparse
import functools
import pickle
import warnings
from pathlib import Path

import numpy as np

import fenlei
from benchmarks import datasets
from benchmarks.racer import PAGE, markdown, publish
from benchmarks.search import SETS
from fenlei.base.splits import SplitPlan
from fenlei.selection.features.chain import possible_kinds
from fenlei.selection.judge import Judge
from fenlei.selection.layout import Layout
from fenlei.selection.metrics import Truth
from fenlei.selection.portfolio import portfolio_for
from fenlei.selection.units import Unit, Workload, run_unit

ROWS, FOLDS = 3000, 3
SIZES = 1, 2, 4, 6
SMALL_LOSS = 0.02  # added to both sides of a ratio, so that a set with a loss near zero does not decide the mean


def record(name):
    data, reader = datasets.load(name), fenlei.GradientBoostingClassifier()
    sample = reader.read_sample(data.X[:ROWS], data.y[:ROWS])
    is_known = np.isin(data.y_test, sample.classes)
    test = reader.read_sample(data.X_test[is_known][:ROWS], data.y_test[is_known][:ROWS], like=sample)
    layout = Layout(SplitPlan().folds(sample, FOLDS, 0), 1, False, sample)
    workload, said = Workload(sample, SplitPlan(), layout.splits, 0), {}
    for candidate in portfolio_for(sample, None, possible_kinds(sample), False):
        outcomes = []
        for split in range(FOLDS):
            stops = candidate.finds_rounds and candidate.estimator.n_estimators != "auto"
            unit = Unit(candidate.estimator, candidate.features, split, split, stops_on_held_out=stops)
            outcomes.append(run_unit(workload, unit))
            candidate = candidate.settled_by(outcomes[-1].learner.classifier)
        on_test = np.mean([outcome.learner.proba_table(test.table, 1, {}) for outcome in outcomes], axis=0)
        said[candidate.name] = (
            candidate.family,
            candidate.traits.floor,
            layout.pooled([o.probabilities for o in outcomes]),
            on_test,
        )
    return sample.y, test.y, said


@functools.cache
def recorded(name):
    """The judge of a set; and by candidate, its standing and its calibrated probability of each test row's class."""
    if not (path := datasets.SCRATCH / f"portfolio-{name}.pickle").exists():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(record(name)))
    y, y_test, said = pickle.loads(path.read_bytes())
    truth = Truth(y, np.ones(len(y)), np.zeros(len(y), np.int64))
    judge, entries = Judge(truth, [], np.bincount(y) / len(y), "log_loss", None, np.inf), {}
    for candidate, (family, floor, held_out, on_test) in said.items():
        standing = judge.standing(family, held_out, floor, 0.0)
        entries[candidate] = standing, standing.calibrations[0].apply(on_test)[np.arange(len(y_test)), y_test]
    return judge, entries


@functools.cache
def loss_of_blend(name, candidates):
    judge, entries = recorded(name)
    standings, given = zip(*(entries[candidate] for candidate in sorted(candidates)), strict=True)
    return -np.log(sum(weight * given[at] for at, weight in judge.blend_weights(standings).items())).mean()


def excess(name, candidates):
    """How much worse on the test rows than the blend of the whole portfolio."""
    part, whole = (loss_of_blend(name, frozenset(some)) + SMALL_LOSS for some in (candidates, recorded(name)[1]))
    return part / whole - 1


def chosen_on(sets):
    """Candidates in the order in which they help those sets most."""
    order = []
    while len(order) < max(SIZES):
        others = [candidate for candidate in recorded(sets[0])[1] if candidate not in order]
        order.append(min(others, key=lambda candidate: sum(excess(name, [*order, candidate]) for name in sets)))
    return order


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--write", nargs="?", const=PAGE, type=Path, help="update the table in docs/benchmarks.md")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    on_all = chosen_on(SETS)
    orders = {
        "The search's own": lambda name: list(recorded(name)[1]),
        "Chosen on all sets": lambda name: on_all,
        "Chosen on the other sets": functools.cache(lambda name: chosen_on([other for other in SETS if other != name])),
    }
    rows = []
    for title, order_for in orders.items():
        means = (np.mean([excess(name, order_for(name)[:size]) for name in SETS]) for size in SIZES)
        rows.append([title, *(f"{mean:+.1%}" for mean in means)])
    lines = markdown(["Order", *(f"First {size}" for size in SIZES)], rows)
    print(*lines, f"\nChosen on all sets: {'; '.join(on_all)}", sep="\n")
    if options.write:
        publish(options.write, "search-portfolio", lines)


if __name__ == "__main__":
    main()
