"""Naive Bayes with a likelihood for each column."""

lazy from fenlei.bayes.classifier import NaiveBayesClassifier
lazy from fenlei.bayes.presets import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

__all__ = ["BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB", "NaiveBayesClassifier"]
