"""Look at results in a browser, correct them, and keep every decision."""
