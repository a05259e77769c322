"""Which part of a heart is the ventricle, and the frame from which to follow it."""
