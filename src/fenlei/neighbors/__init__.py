"""Nearest neighbours, and metrics learned for them."""

lazy from fenlei.neighbors.classifier import KNeighborsClassifier
lazy from fenlei.neighbors.lmnn import LMNN
lazy from fenlei.neighbors.nca import NCA

__all__ = ["LMNN", "NCA", "KNeighborsClassifier"]
