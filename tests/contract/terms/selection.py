from contract.estimators import Terms
from fenlei import GradientBoostingClassifier

TERMS = {
    "AutoClassifier": Terms(
        {"models": [GradientBoostingClassifier(n_estimators=12, learning_rate=0.4, early_stopping=False)]},
        weights_differ_from_repeats="rows are dealt to the folds at random",
    )
}
