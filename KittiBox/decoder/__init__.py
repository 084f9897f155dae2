"""Objective plug-ins: from features to boxes, and their losses."""
