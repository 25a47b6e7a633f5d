"""Starts the program of `gpuvitals run`, and with --summary watches it."""
