"""Fresh samples for a small set: every step gets crops that are cut, turned and coloured anew."""
