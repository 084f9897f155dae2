"""From prepared samples to a trained cascade."""
