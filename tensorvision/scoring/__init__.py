"""Scoring detections against a labelled set of any classes, for both systems."""
