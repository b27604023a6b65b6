"""A candidate, and the families that candidates belong to."""

import dataclasses
import difflib
from typing import Any

from sklearn.base import clone

from fenlei.base.estimator import Classifier
from fenlei.ensemble.boosting import GradientBoostingClassifier


@dataclasses.dataclass(frozen=True)
class Family:
    classes: tuple[str, ...]
    aliases: tuple[str, ...] = ()
    fold_share: float = 0.0  # of its weight in a blend, for its fits on the folds; one on all rows gets the rest
    floor: float = 1e-7  # added to its probabilities; more for those that count votes, and so give zeros


FAMILIES = {
    "boosting": Family(("GradientBoostingClassifier",), ("gbm", "gbdt"), fold_share=0.5),
    "neural": Family(("MLPClassifier",), ("network", "nn"), fold_share=1.0),
    "linear": Family(("LogisticRegression",), ("logistic", "glm")),
    "svm": Family(("SVC", "LinearSVC")),
    "forest": Family(("RandomForestClassifier", "ExtraTreesClassifier", "BaggingClassifier"), ("rf",), floor=1e-3),
    "neighbors": Family(("KNeighborsClassifier",), ("knn", "neighbours"), floor=1e-3),
    "bayes": Family(("NaiveBayesClassifier",), ("nb",)),
    "tree": Family(("DecisionTreeClassifier", "C45Classifier", "ID3Classifier"), ("cart",), floor=1e-3),
    "adaboost": Family(("AdaBoostClassifier", "LogitBoostClassifier")),
}
_OTHER = Family((), floor=1e-4)


@dataclasses.dataclass(frozen=True, eq=False)
class Candidate:
    family: str
    name: str
    estimator: Any  # never fitted itself
    features: tuple[str, ...] = ()
    worth: float = 1.0  # how much it is expected to add to a blend
    most_rows: int | None = None
    finds_rounds: bool = False  # boosting whose first split decides the number of rounds for the others
    is_given: bool = False  # the user's, to be tried as it is

    @property
    def traits(self) -> Family:
        return FAMILIES.get(self.family, _OTHER)

    def with_parameters(self, **parameters: Any) -> Candidate:
        return dataclasses.replace(self, estimator=clone(self.estimator).set_params(**parameters))

    def settled_by(self, fitted: Classifier) -> Candidate:
        """This candidate with the number of rounds that its first fit found."""
        if not (self.finds_rounds and isinstance(fitted, GradientBoostingClassifier) and hasattr(fitted, "trees_")):
            return self
        settled = self.with_parameters(n_estimators=fitted.n_estimators_, early_stopping=False)
        return dataclasses.replace(settled, finds_rounds=False)


def family_of(estimator: Any) -> str:
    kind = type(estimator).__name__
    families = (name for name, family in FAMILIES.items() if kind in family.classes)
    return next(families, kind) if isinstance(estimator, Classifier) else kind


def _loose(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower())).removesuffix("classifier").removesuffix("s")


def classes_named(name: str) -> tuple[str, ...]:
    """The classes that a family's name, or a class's, stands for."""
    for family_name, family in FAMILIES.items():
        if _loose(name) in map(_loose, (family_name, *family.aliases)):
            return family.classes
        if found := tuple(kind for kind in family.classes if _loose(kind) == _loose(name)):
            return found
    near = difflib.get_close_matches(name.lower(), FAMILIES, 1)
    hint = f"did you mean {near[0]!r}?" if near else f"the choices are {', '.join(FAMILIES)}"
    raise ValueError(f"there is no model named {name!r}; {hint}")
