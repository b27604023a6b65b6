"""What all estimators share: labels, weights, parameters, the fit context and the split plan."""
