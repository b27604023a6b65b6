"""Why a model predicts what it does, in the user's own columns and values."""
