"""The portfolio: which configurations are tried, in order."""

import dataclasses
import difflib
from collections.abc import Callable, Sequence

from fenlei.base.estimator import Classifier
from fenlei.ensemble.boosting import GradientBoostingClassifier


@dataclasses.dataclass
class Candidate:
    name: str
    estimator: Classifier  # never fitted itself


def _boosting() -> list[Candidate]:
    settings: dict[str, dict] = {
        "quick": {"n_estimators": 25, "learning_rate": 0.25, "max_leaf_nodes": 16, "early_stopping": False},
        "short": {"n_estimators": 250, "learning_rate": 0.1, "max_features": 0.5, "early_stopping": True},
        "default": {},
        "shallow": {"max_depth": 3},
        "cautious": {"max_features": 0.25, "subsample": 0.7, "l2_regularization": 5.0},
        "large trees": {"max_leaf_nodes": 96, "min_samples_leaf": 5},
        "stumps": {"max_depth": 1},
    }
    return [Candidate(f"boosting, {name}", GradientBoostingClassifier(**given)) for name, given in settings.items()]


# The first candidate is scored whatever the budget, so each family starts with a cheap one.
FAMILIES: dict[str, Callable[[], list[Candidate]]] = {"boosting": _boosting}


def candidates_for(models: Sequence[str | Classifier] | None) -> list[Candidate]:
    """`models` holds the names of families or of their classes, or estimators to try as they are."""
    if models is not None and not models:
        raise ValueError("models is empty: name at least one, or leave it out to try all")
    candidates = []
    for model in FAMILIES if models is None else models:
        if isinstance(model, str):
            candidates += _family(model)
        elif isinstance(model, Classifier) and hasattr(model, "predict_proba"):
            candidates.append(Candidate(" ".join(repr(model).split()), model))
        else:
            raise ValueError(f"models holds {model!r}, which is not one of fenlei's classifiers with predict_proba")
    return list({candidate.name: candidate for candidate in candidates}.values())


def _family(name: str) -> list[Candidate]:
    for family, build in FAMILIES.items():
        if name.strip().lower() in (family, type(build()[0].estimator).__name__.lower()):
            return build()
    near = difflib.get_close_matches(name.lower(), FAMILIES, 1)
    hint = f"did you mean {near[0]!r}?" if near else f"the choices are {', '.join(FAMILIES)}"
    raise ValueError(f"there is no model named {name!r}; {hint}")
