"""scikit-learn's five names, each a choice of likelihood. Categories stay categorical in all, and dates Gaussian."""

from typing import Any

import numpy as np

from fenlei.bayes.classifier import LikelihoodName, NaiveBayesClassifier
from fenlei.bayes.counts import Likelihood


class GaussianNB(NaiveBayesClassifier):
    """A normal distribution for each number and class. The variance floor is a share of each column's own variance."""

    counts: LikelihoodName = "gaussian"
    priors: Any = None

    def _given_priors(self) -> Any:
        return self.class_prior if self.priors is None else self.priors


class _CountingPreset(NaiveBayesClassifier):
    @property
    def feature_count_(self) -> np.ndarray:
        return self.model_.counts.sums[1][:, self.model_.features(Likelihood[self.numbers.upper()])]

    @property
    def feature_log_prob_(self) -> np.ndarray:
        return self.model_.log_shares(Likelihood[self.numbers.upper()])


class MultinomialNB(_CountingPreset):
    """The numbers are counts of draws from one distribution for each class."""

    numbers: LikelihoodName = "multinomial"


class ComplementNB(_CountingPreset):
    """Scores a class by how badly all the others explain the counts, which suits classes of unequal size."""

    numbers: LikelihoodName = "complement"
    counts: LikelihoodName = "complement"


class BernoulliNB(_CountingPreset):
    """Each number is above `binarize` or not, and each term is in a text or not."""

    numbers: LikelihoodName = "bernoulli"
    counts: LikelihoodName = "bernoulli"


class CategoricalNB(NaiveBayesClassifier):
    """The numbers are category codes, counted from 0."""

    numbers: LikelihoodName = "categorical"
    counts: LikelihoodName = "categorical"

    @property
    def feature_log_prob_(self) -> list[np.ndarray]:
        bins, logs = self.model_.log_table
        return [part.T for part in np.split(logs, bins.bounds[1:-1])]
