"""Drawn hearts with known answers, for the demo, the tests and training."""
