"""Readers of box and landmark annotations, for both systems.

Whatever the file's convention, a box comes out as `x1 y1 x2 y2`, in pixels of the upright image.
"""
