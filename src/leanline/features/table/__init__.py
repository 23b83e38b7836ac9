"""Cells to features, by the roles of their columns."""
