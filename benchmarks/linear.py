"""The linear family against scikit-learn's solvers, oneDAL, glum and statsmodels, to the same objective.

Every contender gets the same standardised matrix. fenlei runs with its default tolerance. A logistic peer gets the
loosest tolerance at which it comes within CLOSE of fenlei's objective; that search is not timed, and is kept on disk.
"""

import json

import numpy as np
import scipy.sparse
import scipy.special

from benchmarks import datasets
from benchmarks.racer import Entry, Race, best_time
from benchmarks.svm import load_matrix

CLOSE = 1e-5
TOLERANCES = (1e-2, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6, 1e-7, 1e-8)
DISPERSION = 0.8


def load(name):
    """Also `amazon_access` as a sparse matrix, `counts:ROWSxCOLUMNS`, and `sparse-counts:ROWSxCOLUMNS`."""
    if name == "amazon_access":
        from sklearn.preprocessing import OneHotEncoder

        data = datasets.load(name)
        data = data.transformed(OneHotEncoder(handle_unknown="ignore").fit(data.X).transform)
    elif "counts:" in name:
        rows, columns = map(int, name.partition(":")[2].split("x"))
        random, filled = np.random.default_rng(0), 10 if name.startswith("sparse") else columns
        if filled < columns:
            X = scipy.sparse.random(rows, columns, filled / columns, "csr", rng=random)
        else:
            X = random.standard_normal((rows, columns)) + random.standard_normal((rows, 1))
        means = np.exp(1 + X @ random.standard_normal(columns) / 2 / filled**0.5)
        data = datasets.Data(X, random.poisson(random.gamma(1 / DISPERSION, DISPERSION * means)) * 1.0, None, None)
    elif name.startswith("counts/"):
        import pandas as pd

        X = pd.read_parquet(datasets.DATA / f"{name}.parquet")
        y = X.pop("target").to_numpy(float)
        data = datasets.Data(np.ascontiguousarray(pd.get_dummies(X, drop_first=True), float), y, None, None)
    else:
        data = load_matrix(name)
    data.name = name
    return data


def remembered(key, compute):
    path = datasets.SCRATCH / f"linear-{'-'.join(map(str, key))}.json"
    if not path.exists():
        datasets.SCRATCH.mkdir(exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def fenlei_first():
    raise SystemExit("race fenlei on this set first: it sets the objective to reach")


def on_best_threads(entry, threads):
    """SciPy's and NumPy's BLAS and OpenMP each spin a pool of their own, so a peer is often faster on one thread."""
    from threadpoolctl import threadpool_limits

    def seconds(limit):
        with threadpool_limits(limit):
            return best_time(entry.fit, 0.1, 3)[0]

    threadpool_limits(min((threads, 1), key=seconds))
    return entry


def logistic_objective(model, data, l1_ratio):
    weights = np.asarray(model.coef_, float)
    scores = data.X @ weights.T + model.intercept_
    scores = np.hstack([np.zeros_like(scores), scores]) if len(weights) == 1 else scores
    loss = -scipy.special.log_softmax(scores, axis=1)[np.arange(len(scores)), data.y].sum()
    return float(loss + l1_ratio * np.abs(weights).sum() + (1 - l1_ratio) / 2 * np.square(weights).sum())


def logistic_race(l1_ratio, sets, peers):
    def entry(model, data):
        def quality(fitted):
            return {"objective": logistic_objective(fitted, data, l1_ratio)}

        return Entry(lambda: model.fit(data.X, data.y), quality)

    def ours(data, threads):
        from fenlei import LogisticRegression

        model = LogisticRegression(l1_ratio=l1_ratio, standardize=False, n_jobs=threads)
        remembered((data.name, l1_ratio), lambda: logistic_objective(model.fit(data.X, data.y), data, l1_ratio))
        return entry(model, data)

    def peer(name, build):
        def contender(data, threads):
            if build(data, 1e-4) is None:
                return None
            goal = remembered((data.name, l1_ratio), fenlei_first) * (1 + CLOSE)

            def is_enough(tol):
                return logistic_objective(build(data, tol).fit(data.X, data.y), data, l1_ratio) <= goal

            tol = remembered((data.name, l1_ratio, name), lambda: next(filter(is_enough, TOLERANCES), TOLERANCES[-1]))
            return on_best_threads(entry(build(data, tol), data), threads)

        return contender

    contenders = {"fenlei": ours} | {name: peer(name, build) for name, build in peers.items()}
    return Race(sets, contenders, on_python_314=("oneDAL",), load=load)


def is_sparse(data):
    return scipy.sparse.issparse(data.X)


def has_small_hessian(data):
    return data.X.shape[1] * data.y.max() <= 1000


def solver(name, suits=lambda data: True, **options):
    """A solver sits out where it is far behind another."""

    def build(data, tol):
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(solver=name, tol=tol, max_iter=5000, **options) if suits(data) else None

    return build


def liblinear(l1_ratio):
    """It penalises the intercept, which a large `intercept_scaling` makes slight."""
    return solver(
        "liblinear", lambda data: data.y.max() == 1 and len(data.y) < 1e5, intercept_scaling=100, l1_ratio=l1_ratio
    )


def onedal(data, tol):
    from sklearnex.linear_model import LogisticRegression

    return None if is_sparse(data) else LogisticRegression(tol=tol, max_iter=5000)


def count_entry(fit, means, data, dispersion):
    """Its quality is the log likelihood. `dispersion` reads that of a fitted model."""

    def quality(model):
        import scipy.stats

        mean, a = means(model), dispersion(model)
        law = scipy.stats.nbinom(1 / a, 1 / (1 + a * mean)) if a else scipy.stats.poisson(mean)
        return {"log likelihood": law.logpmf(data.y).sum()}

    return Entry(fit, quality)


def count_race(dispersion, sets):
    """A dispersion of 0 is Poisson's, and None is estimated. fenlei's time includes its standard errors."""

    def scikit_learn_like(model, data):
        def read(fitted):
            return fitted.dispersion_ if dispersion is None else dispersion

        return count_entry(lambda: model.fit(data.X, data.y), lambda fitted: fitted.predict(data.X), data, read)

    def ours(data, threads):
        from fenlei import NegativeBinomialRegressor, PoissonRegressor

        model = PoissonRegressor() if dispersion == 0 else NegativeBinomialRegressor(dispersion=dispersion)
        return scikit_learn_like(model.set_params(n_jobs=threads), data)

    def glum(data, threads):
        from glum import GeneralizedLinearRegressor, NegativeBinomialDistribution

        family = NegativeBinomialDistribution(dispersion) if dispersion else "poisson"
        return scikit_learn_like(GeneralizedLinearRegressor(family=family, alpha=0), data)

    def statsmodels(data, threads):
        import statsmodels.api as sm

        if is_sparse(data):
            return None
        X = sm.add_constant(data.X)

        def fit():
            if dispersion:
                return sm.GLM(data.y, X, family=sm.families.NegativeBinomial(alpha=dispersion)).fit()
            if dispersion == 0:
                return sm.Poisson(data.y, X, check_rank=False).fit(disp=False)
            return sm.NegativeBinomial(data.y, X, check_rank=False).fit(disp=False, maxiter=500)

        def read(fitted):
            return fitted.params[-1] if dispersion is None else dispersion

        return count_entry(fit, lambda fitted: fitted.predict(X), data, read)

    contenders = {"fenlei": ours} | ({} if dispersion is None else {"glum": glum}) | {"statsmodels": statsmodels}
    return Race(sets, contenders, on_python_314=("glum",), load=load)


COUNTS = ["counts/quine", "counts/randhie", "counts:200000x30", "counts:5000x300"]
SPARSE_COUNTS = "sparse-counts:50000x500"
RACES = {
    "logistic": logistic_race(
        0,
        ["credit_g", "adult", "letter", "synthetic:1000000", "pd_speech", "sms_spam", "amazon_access"],
        {
            "lbfgs": solver("lbfgs"),
            "newton-cg": solver("newton-cg"),
            "newton-cholesky": solver("newton-cholesky", has_small_hessian),
            "liblinear": liblinear(0),
            "oneDAL": onedal,
        },
    ),
    "logistic-l1": logistic_race(
        1,
        ["adult", "dna", "pd_speech", "sms_spam"],
        {
            "newton-cd": solver("newton-cd", l1_ratio=1),
            "newton-cd-gram": solver("newton-cd-gram", has_small_hessian, l1_ratio=1),
            "liblinear": liblinear(1),
        },
    ),
    "poisson": count_race(0, [*COUNTS, SPARSE_COUNTS]),
    "negative-binomial": count_race(DISPERSION, [*COUNTS, SPARSE_COUNTS]),
    "negative-binomial-dispersion": count_race(None, COUNTS),
}
