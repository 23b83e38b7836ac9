"""Benchmarks of leanline beside its peers. Run `python -m benchmarks --help`."""
