"""The files that users get: tables, masks, GIFs and pages."""
