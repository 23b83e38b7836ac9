"""One loop over rows of (slot, value), specialised by method and loss."""
