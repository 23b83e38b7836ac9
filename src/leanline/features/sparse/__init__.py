"""Input whose features are already named and valued: sparse text and matrices."""
