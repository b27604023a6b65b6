from contract.estimators import Terms

# Weighted and repeated rows have one optimum but two paths to it, so the solvers must go all the way.
TERMS = {name: Terms({"tol": 1e-11}) for name in ("SVC", "SVR", "LinearSVC")}
