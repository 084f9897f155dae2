"""The TensorVision frame: the plug-ins that hypes name, and the folders of their runs."""
