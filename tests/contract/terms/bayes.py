from contract.estimators import Terms

COUNTS = "the numbers are counts"
NEGATIVE = {"check_class_weight_classifiers": "the contract adds class_weight, whose check feeds negative numbers"}

TERMS = {
    "MultinomialNB": Terms(shift_matters=COUNTS, failing_checks=NEGATIVE),
    "ComplementNB": Terms(shift_matters=COUNTS, failing_checks=NEGATIVE),
    "BernoulliNB": Terms({"binarize": 10.0}, shift_matters="the threshold is a fixed number"),
    "CategoricalNB": Terms(shift_matters="the numbers are codes, counted from 0", failing_checks=NEGATIVE),
}
