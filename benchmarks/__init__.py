"""Measures hmsched and writes every figure in the docs: `python -m benchmarks --help`."""
