"""Online sampling: every step gets crops that are cut, turned and coloured anew."""
