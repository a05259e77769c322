"""From a folder of wells and its plate map to statistics."""
