from contract.estimators import Terms

DRAWS = "each member draws its rows at random"
NO_BRANCH = "the method defines a missing cell as taking no branch of its own"

TERMS = {
    "ID3Classifier": Terms(ignores_missingness=NO_BRANCH),
    "C45Classifier": Terms(ignores_missingness=NO_BRANCH),
    "RandomForestClassifier": Terms({"n_estimators": 20}, weights_differ_from_repeats=DRAWS),
    "ExtraTreesClassifier": Terms({"n_estimators": 20}),
    "BaggingClassifier": Terms({"n_estimators": 5}, weights_differ_from_repeats=DRAWS),
    "AdaBoostClassifier": Terms({"n_estimators": 15}),
    "LogitBoostClassifier": Terms({"n_estimators": 15}),
}
