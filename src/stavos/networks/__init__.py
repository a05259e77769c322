"""The networks, each written once in PyTorch. Importing any needs the [torch] extra."""
