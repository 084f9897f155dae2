"""The weights that come with the project, and what makes them."""

from pathlib import Path

SHIPPED_MODEL = Path(__file__).with_name("KittiBox.onnx")
