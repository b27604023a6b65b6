"""Which cells the sweep times: the learners, how each is kept short, and the settings that they meet."""

import dataclasses
import math

from benchmarks.sweep import shapes

FEWEST_ROWS = 200


@dataclasses.dataclass(frozen=True)
class Learner:
    """A cell takes fewer rows than its shape has, if those are more than `most_rows` or hold over `most_cells`."""

    options: dict = dataclasses.field(default_factory=dict)  # in scikit-learn's spelling
    most_cells: float = math.inf
    most_rows: float = math.inf
    target: str = "class"
    method: str = "predict_proba"
    positive: bool = False  # it needs small whole numbers


def _regressor(options=None, target="amount", **sizes):
    return Learner(options or {}, target=target, method="predict", **sizes)


LEARNERS = {
    "NaiveBayesClassifier": Learner(),
    "GaussianNB": Learner(),
    "MultinomialNB": Learner(positive=True),
    "ComplementNB": Learner(positive=True),
    "BernoulliNB": Learner(),
    "CategoricalNB": Learner({"min_categories": 200}, positive=True),
    "ID3Classifier": Learner(most_cells=3e5),
    "C45Classifier": Learner(most_cells=3e5),
    "DecisionTreeClassifier": Learner(most_cells=3e5),
    "DecisionTreeRegressor": _regressor(most_cells=3e5),
    "RandomForestClassifier": Learner({"n_estimators": 10}, most_cells=4e5),
    "ExtraTreesClassifier": Learner({"n_estimators": 10}, most_cells=4e5),
    "BaggingClassifier": Learner({"n_estimators": 4}, most_cells=2e5),
    "AdaBoostClassifier": Learner({"n_estimators": 10}, most_cells=2e5),
    "LogitBoostClassifier": Learner({"n_estimators": 10, "max_depth": 1}, most_cells=1e5),
    "GradientBoostingClassifier": Learner({"n_estimators": 20}),
    "GradientBoostingRegressor": _regressor({"n_estimators": 20}),
    "LogisticRegression": Learner(),
    "LinearRegression": _regressor(),
    "PoissonRegressor": _regressor(target="count"),
    "NegativeBinomialRegressor": _regressor({"dispersion": 0.5}, target="count"),
    "LinearSVC": Learner(most_cells=2e6, method="predict"),
    "SVC": Learner(most_rows=3000, method="predict"),
    "SVR": _regressor(most_rows=3000),
    "KNeighborsClassifier": Learner(most_rows=10_000),
    "NCA": Learner({"n_components": 5, "max_iter": 5}, most_rows=1000, method="transform"),
    "LMNN": Learner({"n_components": 5, "max_iter": 5}, most_rows=1000, method="transform"),
    "MLPClassifier": Learner({"max_iter": 3}, most_cells=1e6),
    "VotingClassifier": Learner({"voting": "soft"}, most_cells=4e5),
    "StackingClassifier": Learner({"cv": 3}, most_cells=2e5),
}

# Shape, interface, threads. Each shape once, and then each other interface and the single thread on a few.
SETTINGS = [
    *((name, "pandas" if shape.has_categories else "array", 2) for name, shape in shapes.SHAPES.items()),
    ("200 rows", "pandas", 2),
    ("200 rows", "Polars", 2),
    ("float64", "pandas", 2),
    ("categories", "Polars", 2),
    ("float64", "array", 1),
    ("missing", "Polars", 1),
]


@dataclasses.dataclass(frozen=True)
class Cell:
    name: str
    shape_name: str
    interface: str
    threads: int
    share: float = 1  # of its rows

    @property
    def learner(self):
        return LEARNERS[self.name]

    @property
    def shape(self):
        return shapes.SHAPES[self.shape_name]

    @property
    def setting(self):
        extras = [self.interface] * (self.interface != "array") + ["one thread"] * (self.threads == 1)
        return ", ".join([self.shape_name, *extras])

    @property
    def classes(self):
        return self.shape.classes if self.learner.target == "class" else 1

    @property
    def rows(self):
        most = min(self.shape.rows, self.learner.most_rows, self.learner.most_cells / self.shape.cells_in_a_row)
        return int(max(most * self.share, FEWEST_ROWS, 5 * self.classes))

    @property
    def options(self):
        if "Boosting" in self.name or self.name == "LogitBoostClassifier":  # a round has a tree for each class
            return self.learner.options | ({"n_estimators": 2} if self.classes > 10 else {})
        if self.name in ("LinearRegression", "PoissonRegressor", "NegativeBinomialRegressor"):
            return self.learner.options | {"alpha": 0.01 if self.shape.columns > self.rows else 0.0}
        return self.learner.options

    @property
    def key(self):
        return f"{self.name}; {self.setting}; {self.rows} rows; {self.options}"

    def data(self):
        return shapes.make(self.shape, self.rows, self.interface, self.learner.target, self.learner.positive)


def cells(share=1):
    every = [Cell(name, *setting, share) for setting in SETTINGS for name in LEARNERS]
    return [cell for cell in every if not (cell.name == "CategoricalNB" and cell.shape.is_sparse)]  # all refuse it
