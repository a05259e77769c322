"""The heart assay, step by step. `analysis` has the order of the steps."""
