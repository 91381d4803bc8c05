"""Reproducible runs and benchmarks. Their results are in `results/`."""
