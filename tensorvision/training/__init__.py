"""The life cycle of a training run, for both systems: the loop, its hooks and the checkpoint store."""
