"""Takes requests, keeps jobs, and calls the other services in turn."""
