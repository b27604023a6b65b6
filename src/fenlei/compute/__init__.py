"""Compiling, threads and vectors: what every kernel stands on."""
