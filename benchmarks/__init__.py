"""Timings of Outlay beside its peers. `python -m benchmarks --help` runs them."""
