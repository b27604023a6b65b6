"""For each library, `function(cell)` gives its models for that cell by name: none, one, or one for each solver.

A peer that cannot take a table as it is gets it through a few lines of NumPy, which are timed with it, and are much
quicker than scikit-learn's encoders. No peer is made to standardise.
"""

import numpy as np
import pandas as pd
import scipy.sparse

from benchmarks.boosting import LEAVES, RATE
from benchmarks.sweep.shapes import LEVEL_COUNTS

WIDE_BINS = 32  # what fenlei takes for thousands of columns


def as_codes(X):
    if isinstance(X, pd.DataFrame):
        columns = [column.array.codes if column.dtype == "category" else column.to_numpy() for _, column in X.items()]
    else:
        columns = [column.to_physical().to_numpy() for column in X]
    return np.array(columns, np.float32).T


def as_indicators(X):
    codes, count = as_codes(X), len(LEVEL_COUNTS)
    matrix = np.zeros((len(codes), sum(LEVEL_COUNTS) + codes.shape[1] - count), np.float32)
    np.put_along_axis(matrix, codes[:, :count].astype(int) + np.cumsum((0, *LEVEL_COUNTS[:-1])), 1, axis=1)
    matrix[:, sum(LEVEL_COUNTS) :] = codes[:, count:]
    return matrix


def as_sparse_indicators(X):
    codes, count = as_codes(X), len(LEVEL_COUNTS)
    starts = np.cumsum((0, *LEVEL_COUNTS, *[1] * (codes.shape[1] - count)), dtype=np.int32)
    is_number = np.arange(codes.shape[1]) >= count
    columns, values = np.where(is_number, 0, codes).astype(np.int32) + starts[:-1], np.where(is_number, codes, 1)
    bounds = np.arange(len(codes) + 1, dtype=np.int32) * codes.shape[1]
    return scipy.sparse.csr_array((values.ravel(), columns.ravel(), bounds), shape=(len(codes), starts[-1]))


def filled(X):
    X = np.asarray(X)
    return np.where(np.isnan(X), 0, X)


def filled_and_marked(X):
    return np.hstack([filled(X), np.isnan(np.asarray(X))])


class Prepared:
    """A model behind a function of its table."""

    def __init__(self, model, prepare):
        self.model, self.prepare = model, prepare

    def __getattr__(self, method):
        return lambda X, *rest: getattr(self.model, method)(self.prepare(X), *rest)


def prepared(model, cell, categories=as_codes, missing=None):
    if cell.shape.has_categories:
        return Prepared(model, categories)
    return Prepared(model, missing) if missing and cell.shape.missing_share else model


def on_matrix(model, cell):
    return prepared(model, cell, as_indicators, filled_and_marked)


def on_sparse_matrix(model, cell):
    return prepared(model, cell, as_sparse_indicators, filled_and_marked)


def members(library):
    """Of a vote or a stack."""
    tree = library("DecisionTreeClassifier")(max_depth=6, random_state=0)
    return [("bayes", library("BernoulliNB")()), ("linear", library("LogisticRegression")()), ("tree", tree)]


def fenlei(cell):
    import fenlei

    options = cell.options | {"n_jobs": cell.threads, "random_state": 0}
    if "Boosting" in cell.name:
        options |= {"max_leaf_nodes": LEAVES, "learning_rate": RATE, "early_stopping": False}
    elif cell.name == "MLPClassifier":
        options |= {"preset": "plain"}
    elif cell.name in ("VotingClassifier", "StackingClassifier"):
        options |= {"estimators": members(lambda name: getattr(fenlei, name))}
    return {"fenlei": getattr(fenlei, cell.name)(**options)}


def _scikit_learn_class(name):
    from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree

    modules = ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def scikit_learn(cell):
    shape, is_wide = cell.shape, cell.shape.columns > cell.rows

    def build(name=cell.name, **options):
        model = _scikit_learn_class(name)(**options)
        known = model.get_params()
        shared = cell.options | {"n_jobs": cell.threads if cell.rows > 1000 or is_wide else None, "random_state": 0}
        return model.set_params(**{key: value for key, value in shared.items() if key in known and key not in options})

    def solvers(*names):
        return {f"scikit-learn {name}": on_sparse_matrix(build(solver=name), cell) for name in names}

    match cell.name:
        case "NaiveBayesClassifier":
            model = prepared(build("MultinomialNB" if shape.is_sparse else "GaussianNB"), cell, missing=filled)
        case "GaussianNB" if shape.is_sparse:
            return {}
        case "GaussianNB" | "MultinomialNB" | "ComplementNB" | "BernoulliNB" | "CategoricalNB":
            model = prepared(build(), cell, missing=filled)
        case "ID3Classifier" | "C45Classifier":
            model = prepared(build("DecisionTreeClassifier", criterion="entropy", min_samples_leaf=2), cell)
        case "LogitBoostClassifier":
            model = prepared(build("GradientBoostingClassifier"), cell, missing=filled)
        case "AdaBoostClassifier":
            model = prepared(build(), cell, missing=filled)
        case "GradientBoostingClassifier" | "GradientBoostingRegressor" if not is_wide:
            options = {"max_iter": cell.options["n_estimators"], "max_leaf_nodes": LEAVES, "early_stopping": False}
            categorical = range(len(LEVEL_COUNTS)) if shape.has_categories else None
            model = prepared(build(f"Hist{cell.name}", categorical_features=categorical, **options), cell)
        case "GradientBoostingClassifier" | "GradientBoostingRegressor" | "NegativeBinomialRegressor" | "LMNN":
            return {}
        case "PoissonRegressor" if is_wide and not shape.is_sparse:  # in float32 its first step overflows, and it stops
            model = Prepared(build(), lambda X: X.astype(float))
        case "LogisticRegression" | "PoissonRegressor":
            has_small_hessian = shape.columns * cell.classes < 1000
            return solvers("lbfgs", *["newton-cholesky"] * has_small_hessian)
        case "LinearRegression":
            ridge = _scikit_learn_class("Ridge")(max(cell.options["alpha"] * cell.rows, 1e-3))  # quicker than lstsq
            model = on_sparse_matrix(ridge, cell)
        case "LinearSVC" | "MLPClassifier":
            model = on_sparse_matrix(build(), cell)
        case "NCA" if shape.is_sparse:
            return {}
        case "NCA":
            model = on_matrix(build("NeighborhoodComponentsAnalysis", init="pca"), cell)
        case "SVC" | "SVR" | "KNeighborsClassifier":
            model = on_matrix(build(), cell)
        case "VotingClassifier" | "StackingClassifier":  # its workers are processes, which cost more than they give
            model = on_sparse_matrix(build(estimators=members(_scikit_learn_class), n_jobs=None), cell)
        case _:
            model = prepared(build(), cell)
    return {"scikit-learn": model}


def onedal(cell):
    from sklearnex import ensemble, linear_model, neighbors, svm

    if cell.shape.is_sparse and cell.name != "SVC":  # it would hand these to scikit-learn
        return {}
    match cell.name:
        case "RandomForestClassifier" | "ExtraTreesClassifier":
            forest = getattr(ensemble, cell.name)(**cell.options, n_jobs=cell.threads, random_state=0)
            model = prepared(forest, cell, missing=filled)
        case "SVC" | "SVR":
            model = on_matrix(getattr(svm, cell.name)(n_jobs=cell.threads), cell)
        case "KNeighborsClassifier":
            model = on_matrix(neighbors.KNeighborsClassifier(n_jobs=cell.threads), cell)
        case "LogisticRegression" | "LinearRegression" if cell.shape.columns < cell.rows:
            model = on_matrix(getattr(linear_model, cell.name)(n_jobs=cell.threads), cell)
        case _:
            return {}
    return {"oneDAL": model}


def glum(cell):
    from glum import GeneralizedLinearRegressor, NegativeBinomialDistribution

    if cell.learner.target != "count" or cell.shape.columns > cell.rows:  # it would build the whole Hessian
        return {}
    family = NegativeBinomialDistribution(cell.options["dispersion"]) if "dispersion" in cell.options else "poisson"
    model = GeneralizedLinearRegressor(family=family, alpha=1e-4)  # indicators are collinear
    return {"glum": prepared(model, cell, lambda X: as_sparse_indicators(X).astype(float), filled_and_marked)}


class Booster:
    """Through the library's own interface, which is quicker than its scikit-learn one."""

    def __init__(self, cell):
        self.cell, self.rounds = cell, cell.options["n_estimators"]
        self.bins = WIDE_BINS if cell.shape.columns > cell.rows else 255
        self.categories = len(LEVEL_COUNTS) * cell.shape.has_categories

    def objective(self, regression, binary, multiclass):
        if self.cell.classes > 2:
            return {"objective": multiclass, "num_class": self.cell.classes}
        return {"objective": binary if self.cell.classes == 2 else regression}

    def predict_proba(self, X):
        return self.predict(X)


class LightGBM(Booster):
    def fit(self, X, y):
        import lightgbm

        options = self.objective("l2", "binary", "multiclass") | {"num_leaves": LEAVES, "learning_rate": RATE}
        options |= {"max_bin": self.bins, "num_threads": self.cell.threads, "verbose": -1}
        table = lightgbm.Dataset(X, y, categorical_feature=list(range(self.categories)))
        self.model = lightgbm.train(options, table, self.rounds)

    def predict(self, X):
        return self.model.predict(X, num_threads=self.cell.threads if X.shape[0] > 1 else 1)


class XGBoost(Booster):
    def fit(self, X, y):
        import xgboost

        options = self.objective("reg:squarederror", "binary:logistic", "multi:softprob") | {"eta": RATE}
        options |= {"grow_policy": "lossguide", "max_leaves": LEAVES, "max_depth": 0}
        shared = {"max_bin": self.bins, "nthread": self.cell.threads}
        kinds = ["c"] * self.categories + ["q"] * (X.shape[1] - self.categories) if self.categories else None
        table = xgboost.QuantileDMatrix(X, y, feature_types=kinds, enable_categorical=True, **shared)
        self.model = xgboost.train(options | shared, table, self.rounds)

    def predict(self, X):
        return self.model.inplace_predict(scipy.sparse.csr_matrix(X) if self.cell.shape.is_sparse else X)


def boosters(cell):
    if "Boosting" not in cell.name:
        return {}
    return {library.__name__: prepared(library(cell), cell) for library in (LightGBM, XGBoost)}


class Faiss:
    def __init__(self, classes):
        self.classes = np.arange(classes)

    def fit(self, X, y):
        import faiss

        self.index, self.y = faiss.IndexFlatL2(X.shape[1]), y
        self.index.add(np.ascontiguousarray(X, np.float32))

    def predict_proba(self, X):
        labels = self.y[self.index.search(np.ascontiguousarray(X, np.float32), 5)[1]]
        return (labels[:, :, None] == self.classes).mean(axis=1)


def faiss(cell):
    suits = cell.name == "KNeighborsClassifier" and not cell.shape.is_sparse
    return {"FAISS": on_matrix(Faiss(cell.classes), cell)} if suits else {}


LIBRARIES = {function.__name__: function for function in (fenlei, scikit_learn, onedal, glum, boosters, faiss)}
ON_PYTHON_314 = ("onedal", "glum")
