"""Charts on Matplotlib axes. Each function draws on `ax`, or on a new figure, and returns the axes."""

lazy from fenlei.plot.branches import tree
lazy from fenlei.plot.columns import dependence, importances, reasons
lazy from fenlei.plot.curves import learning_curve, loss_curve, penalty_path
lazy from fenlei.plot.errors import calibration, confusion, leaderboard, precision_recall, roc
lazy from fenlei.plot.plane import neighborhood, regions

__all__ = [
    "calibration",
    "confusion",
    "dependence",
    "importances",
    "leaderboard",
    "learning_curve",
    "loss_curve",
    "neighborhood",
    "penalty_path",
    "precision_recall",
    "reasons",
    "regions",
    "roc",
    "tree",
]
