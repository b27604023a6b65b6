from contract.estimators import Terms
from fenlei import DecisionTreeClassifier

DRAWS = "each member draws its rows at random"
NO_BRANCH = "the method defines a missing cell as taking no branch of its own"
# scikit-learn's check of class weights gives every tree this limit, but does not reach inside an ensemble.
STUMP = DecisionTreeClassifier(max_depth=1, min_weight_fraction_leaf=0.01)

TERMS = {
    "ID3Classifier": Terms(ignores_missingness=NO_BRANCH),
    "C45Classifier": Terms(ignores_missingness=NO_BRANCH),
    "RandomForestClassifier": Terms({"n_estimators": 20}, weights_differ_from_repeats=DRAWS),
    "ExtraTreesClassifier": Terms({"n_estimators": 20}),
    "BaggingClassifier": Terms({"n_estimators": 5}, weights_differ_from_repeats=DRAWS),
    "AdaBoostClassifier": Terms({"n_estimators": 15, "estimator": STUMP}),
    "LogitBoostClassifier": Terms({"n_estimators": 15}),
}
