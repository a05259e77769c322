"""Writes results as the files that users get."""
