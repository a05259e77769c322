"""The second assay: a blastocyst's tissues, by BTFormer."""
