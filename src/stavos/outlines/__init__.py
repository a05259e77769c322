"""Outlines as people save them, and the frames that they belong to."""
