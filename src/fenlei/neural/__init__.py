"""The neural network."""

lazy from fenlei.neural.mlp import MLPClassifier

__all__ = ["MLPClassifier"]
