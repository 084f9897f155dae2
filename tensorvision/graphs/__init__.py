"""TensorFlow's graphs and checkpoints: reading, comparing and exporting them."""
