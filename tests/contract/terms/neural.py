from contract.estimators import Terms

TERMS = {
    "MLPClassifier": Terms(
        {"hidden_layer_sizes": (32, 32), "max_iter": 30},
        weights_differ_from_repeats="batches and the held-out rows are drawn at random",
    )
}
