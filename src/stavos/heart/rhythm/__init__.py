"""When a heart beats, from the pixels alone."""
