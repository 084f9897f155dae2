"""TensorVision, which trains plug-ins, and what the face and car detectors share."""
