"""What every method of explaining returns."""

import dataclasses
from typing import Literal

import numpy as np

from fenlei.base.estimator import Classifier

type Scale = Literal["probability", "vote", "log odds", "margin", "score", "prediction", "log prediction"]


def _for_both(of_second: np.ndarray) -> np.ndarray:
    """Broadcasting over a last axis of two would take five times as long."""
    both = np.empty((*of_second.shape[:2], 2))
    np.negative(of_second, out=both[..., :1])
    both[..., 1:] = of_second
    return both


@dataclasses.dataclass(eq=False)
class Parts:
    """A row's output is `baseline` plus its contributions."""

    scale: Scale
    baseline: np.ndarray  # [outputs]
    contributions: np.ndarray  # [rows, the schema's columns, outputs]

    def by_class(self, model: Classifier) -> Parts:
        """From the present classes, or the second of two, to all classes. Two scores become their difference."""
        scale, baseline, contributions = self.scale, self.baseline, self.contributions
        if len(model.present_) == 2 and scale in ("score", "margin"):
            if len(baseline) == 2:
                baseline, contributions = np.diff(baseline), np.diff(contributions)
            scale = "log odds" if scale == "score" else scale
            baseline, contributions = baseline * [-1, 1], _for_both(contributions)
        elif scale == "margin":
            scale = "score"
        wide = model.over_all_classes(contributions.reshape(-1, len(baseline))).reshape(*contributions.shape[:2], -1)
        return Parts(scale, model.over_all_classes(baseline[None], 0.0 if scale == "probability" else -np.inf)[0], wide)

    def against(self, background: Parts) -> Parts:
        """Contributions that do not interact, measured from their mean over other rows."""
        mean = background.contributions.mean(axis=0)
        return Parts(self.scale, self.baseline + mean.sum(axis=0), self.contributions - mean)
