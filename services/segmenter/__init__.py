"""Carries the guide's outline to every frame."""
