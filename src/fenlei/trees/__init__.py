"""The tree layout, its predictor, and the single-tree learners."""
