"""Turns masks and signals into rhythm, pump function and a verdict."""
