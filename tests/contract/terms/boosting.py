from contract.estimators import Terms

TERMS = {
    "GradientBoostingClassifier": Terms({"n_estimators": 40}),
    "GradientBoostingRegressor": Terms({"n_estimators": 40}),
}
