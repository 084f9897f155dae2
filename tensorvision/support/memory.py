"""Recognising a lack of memory, which only some libraries report as a MemoryError."""

import re

# The words of OpenCV, of C++ itself, of ONNX Runtime and of TensorFlow.
_WORDS = re.compile("Insufficient memory|bad.alloc|Failed to allocate|OOM when allocating")


def is_out_of_memory(error: BaseException) -> bool:
    is_native = type(error).__module__.startswith(("cv2", "onnxruntime", "tensorflow"))
    return isinstance(error, MemoryError) or (is_native and bool(_WORDS.search(str(error))))
