"""Input plug-ins: from annotated frames to batches."""
