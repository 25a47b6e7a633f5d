"""Keeps the slow items of each pipeline, with where their time went."""
