"""Where the hearts are, from the pixels alone."""
