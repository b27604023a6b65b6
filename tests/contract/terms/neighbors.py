from contract.estimators import Terms

_REASON = "a weight scales a row's say, where a repeat would also be a neighbour"

TERMS = {name: Terms(weights_differ_from_repeats=_REASON) for name in ("KNeighborsClassifier", "NCA", "LMNN")}
