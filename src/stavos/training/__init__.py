"""Labels, training, export and evaluation. Most of it needs the [torch] extra."""
