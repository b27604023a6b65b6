"""Generalised linear models: one solver over a family and a penalty."""

lazy from fenlei.linear.logistic import LogisticRegression
lazy from fenlei.linear.regressors import LinearRegression, NegativeBinomialRegressor, PoissonRegressor

__all__ = ["LinearRegression", "LogisticRegression", "NegativeBinomialRegressor", "PoissonRegressor"]
