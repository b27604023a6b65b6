"""The `fenlei` command. It shows result objects and computes nothing."""
