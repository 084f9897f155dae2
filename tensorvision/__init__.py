"""The TensorVision training frame, and what the face and car detectors share."""
