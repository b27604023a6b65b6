"""The tree layout, its predictor, and the single-tree learners."""

lazy from fenlei.trees.cart import DecisionTreeClassifier, DecisionTreeRegressor
lazy from fenlei.trees.quinlan import C45Classifier, ID3Classifier

__all__ = ["C45Classifier", "DecisionTreeClassifier", "DecisionTreeRegressor", "ID3Classifier"]
