from pathlib import Path

from setuptools import find_packages, setup

PACKAGES = ("Detection", "KittiBox", "prepare_data", "tensorvision", "train_models")

# The port relies on how TensorFlow builds its graphs, so a new series is tested before it is allowed.
TENSORFLOW = ">=2.22,<2.23"
HAS_CUDA = "sys_platform == 'linux' and platform_machine == 'x86_64'"  # No other wheel of TensorFlow has.
EXPORT = ["ai-edge-litert>=2.5", "tf2onnx>=1.17"]
TEST = [*EXPORT, "hypothesis>=6.179", "pytest>=9.2", "pytest-timeout>=2.4", "pytest-xdist>=3.9"]

setup(
    name="mtcnn-kittibox",
    version="0.3.0",
    description="MTCNN-Tensorflow and KittiBox with TensorVision, ported to current TensorFlow",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.14",  # TensorFlow and ONNX Runtime have no wheels for 3.15.
    packages=find_packages(include=[pattern for name in PACKAGES for pattern in (name, f"{name}.*")]),
    package_data={
        "KittiBox": ["hypes/*.json", "released_plugins.txt", "pretrained/*.onnx*", "pretrained/*.md"]
    },
    install_requires=[
        "av>=19.2,<20",  # Each series changes how files are opened and errors are told.
        "certifi>=2026.10",
        "easydict>=1.15",
        "filelock>=4.7",
        "huggingface_hub>=2.9",
        "loky>=3.7",
        "matplotlib>=3.11",
        "numpy>=2.5,<2.6",  # TensorFlow 2.22 cannot be imported with 2.6.
        "onnx>=1.24",
        "onnxruntime>=1.32",
        "opencv-python>=5.1",
        "pillow>=13.1",
        "pillow-heif>=1.10",
        "platformdirs>=4.16",
        "psutil>=7.2",
        "pycocotools>=2.0",
        "pyyaml>=6.0",
        "requests>=2.34",
        "safetensors>=0.8",
        "scipy>=1.18",
        "simplejpeg>=1.9",
        "tensorboard>=2.22",
        f"tensorflow{TENSORFLOW}",
        "tf-slim>=1.1",
        "tqdm>=4.70",
    ],
    extras_require={
        "export": EXPORT,
        "gpu": [f"tensorflow[and-cuda]{TENSORFLOW}; {HAS_CUDA}"],
        "test": TEST,
        "dev": [*TEST, "mypy", "ruff", "types-psutil", "types-PyYAML", "types-requests"],
    },
    entry_points={
        "console_scripts": [
            "mtcnn-detect = Detection.detect:command",
            "mtcnn-train = train_models.train_cascade:command",
            "mtcnn-evaluate = Detection.evaluate:command",
            "mtcnn-export = Detection.export:command",
            "mtcnn-compare = train_models.compare_checkpoint:command",
            "kittibox-detect = KittiBox.demo:command",
            "kittibox-train = KittiBox.train:command",
            "kittibox-evaluate = KittiBox.evaluate:command",
            "kittibox-export = KittiBox.export:command",
            "kittibox-compare = KittiBox.compare_checkpoint:command",
            "tv-train = tensorvision.commands:train",
            "tv-continue = tensorvision.commands:resume",
            "tv-analyze = tensorvision.commands:analyze",
            "tv-check-data = tensorvision.check_data:command",
        ]
    },
)
