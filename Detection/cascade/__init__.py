"""The steps of the cascade: proposing windows, refining them, and the geometry between the nets."""
