"""Histogram gradient boosting. docs/architecture.md says how its stages fit together."""

lazy from fenlei.ensemble.boosting.estimators import GradientBoostingClassifier, GradientBoostingRegressor

__all__ = ["GradientBoostingClassifier", "GradientBoostingRegressor"]
