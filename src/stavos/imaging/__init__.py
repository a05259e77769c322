"""Geometry, steadying, sharpness and same-phase averaging: what pictures of any heart need."""
