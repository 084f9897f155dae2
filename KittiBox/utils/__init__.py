"""Stitching, rezoom and drawing. Plug-ins may import this package as plain ``utils``."""
