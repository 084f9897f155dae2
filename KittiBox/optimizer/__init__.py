"""Solver plug-ins."""
