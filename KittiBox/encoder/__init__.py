"""Encoder plug-ins: from RGB images to a coarse and a fine feature map."""
