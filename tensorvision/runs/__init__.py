"""TensorVision's runs: the plug-ins that hypes name, and the folders that they train in."""
