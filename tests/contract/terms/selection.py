from contract.estimators import Terms
from fenlei import DecisionTreeClassifier, GradientBoostingClassifier, LogisticRegression

BOOSTING = GradientBoostingClassifier(n_estimators=12, learning_rate=0.4, early_stopping=False)
MEMBERS = [("boosting", BOOSTING), ("tree", DecisionTreeClassifier(max_depth=3, min_weight_fraction_leaf=0.01))]
FOLDS = "rows are dealt to the folds at random"

TERMS = {
    "AutoClassifier": Terms(
        {"models": [BOOSTING], "trials": 1},
        weights_differ_from_repeats=FOLDS,
        takes_missing_labels="it leaves such rows out, and counts them",
    ),
    "VotingClassifier": Terms({"estimators": MEMBERS, "voting": "soft"}),
    "StackingClassifier": Terms(
        {"estimators": MEMBERS, "final_estimator": LogisticRegression(), "cv": 2}, weights_differ_from_repeats=FOLDS
    ),
}
