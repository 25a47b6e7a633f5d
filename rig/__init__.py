"""Starts and drives real parts: for the tests, the benchmarks and `make stack`."""
