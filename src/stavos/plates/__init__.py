"""Plates: their wells, their maps, and the results of a screen."""
