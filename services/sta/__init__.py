"""Decodes a recording, finds the heart and chooses the guide frame."""
