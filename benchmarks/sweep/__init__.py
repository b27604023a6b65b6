"""Every estimator against its fastest peer, on shapes that nothing was tuned to."""
