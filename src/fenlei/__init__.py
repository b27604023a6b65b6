"""Every classic classifier, compiled, for tables as they are."""

# Lazy, so that a program pays only for the learners it uses and `fenlei --help` for none.
lazy import fenlei.plot as plot  # noqa: F401
lazy from fenlei.bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB, NaiveBayesClassifier
lazy from fenlei.ensemble.adaboost import AdaBoostClassifier
lazy from fenlei.ensemble.bagging import BaggingClassifier
lazy from fenlei.ensemble.boosting import GradientBoostingClassifier, GradientBoostingRegressor
lazy from fenlei.ensemble.forests import ExtraTreesClassifier, RandomForestClassifier
lazy from fenlei.ensemble.logitboost import LogitBoostClassifier
lazy from fenlei.ensemble.stacking import StackingClassifier
lazy from fenlei.ensemble.voting import VotingClassifier
lazy from fenlei.linear import LinearRegression, LogisticRegression, NegativeBinomialRegressor, PoissonRegressor
lazy from fenlei.neighbors import LMNN, NCA, KNeighborsClassifier
lazy from fenlei.neural import MLPClassifier
lazy from fenlei.reasons.dependence import partial_dependence
lazy from fenlei.reasons.explainer import explain
lazy from fenlei.reasons.importance import permutation_importance
lazy from fenlei.selection.auto import AutoClassifier
lazy from fenlei.selection.evaluation import evaluate
lazy from fenlei.storage.model_file import load, save
lazy from fenlei.svm import SVC, SVR, LinearSVC
lazy from fenlei.table.files import read_table
lazy from fenlei.trees import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier

__version__ = "0.1.0"
__all__ = [
    "LMNN",
    "NCA",
    "SVC",
    "SVR",
    "AdaBoostClassifier",
    "AutoClassifier",
    "BaggingClassifier",
    "BernoulliNB",
    "C45Classifier",
    "CategoricalNB",
    "ComplementNB",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "GaussianNB",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "ID3Classifier",
    "KNeighborsClassifier",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "LogitBoostClassifier",
    "MLPClassifier",
    "MultinomialNB",
    "NaiveBayesClassifier",
    "NegativeBinomialRegressor",
    "PoissonRegressor",
    "RandomForestClassifier",
    "StackingClassifier",
    "VotingClassifier",
    "evaluate",
    "explain",
    "load",
    "partial_dependence",
    "permutation_importance",
    "read_table",
    "save",
]
