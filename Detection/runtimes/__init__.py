"""What runs a face net: its ONNX model for ONNX Runtime, or a user's own factory in TensorFlow."""
