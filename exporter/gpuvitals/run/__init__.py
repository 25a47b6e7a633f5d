"""Starts the program of `gpuvitals run`, and for a summary or a report watches it."""
