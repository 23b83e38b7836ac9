"""Formats to batches of cells or lines. Nothing here knows about learning."""
