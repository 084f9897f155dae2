"""A trained run as a function from an image to boxes."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from KittiBox.exported_run import exported_hypes, find_export
from KittiBox.inputs.grid import at_size
from KittiBox.inputs.resizing import resize_for_net
from KittiBox.paths import default_detector
from KittiBox.settings import class_names
from KittiBox.utils.stitching import Detections, stitch
from tensorvision.graphs.export_description import require_tensorflow
from tensorvision.graphs.export_runtimes import open_exported
from tensorvision.hypes import Hypes
from tensorvision.images import ImageLike, as_pixels, each_image
from tensorvision.support.files import PathLike
from tensorvision.support.parallel import prompt_map

if TYPE_CHECKING:
    from tensorvision.tf1 import tf

SHOWN_SCORE = 0.5


def final_outputs(inf_out: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    """The decoder's class probabilities and boxes that detections are made from."""
    return inf_out["pred_confidences"], inf_out.get("pred_boxes_new", inf_out["pred_boxes"])


class CarDetector:
    """Detects the hypes' classes, in a session that holds the inference graph.

    Attributes:
        class_names: The names of the classes 1, 2 and so on.
        net_seconds, post_seconds, images: The time spent so far in the net and in stitching, and on how many.
    """

    def __init__(
        self, hypes: Hypes, sess: tf.Session, image_pl: tf.Tensor, inf_out: dict[str, tf.Tensor]
    ) -> None:
        outputs = final_outputs(inf_out)
        self._start(hypes, lambda image: sess.run(outputs, {image_pl: image}))

    def _start(self, hypes: Hypes, net: Callable[[np.ndarray], Iterable[np.ndarray]]) -> None:
        self.hypes, self.class_names, self._net = hypes, class_names(hypes), net
        self.net_seconds, self.post_seconds, self.images = 0.0, 0.0, 0

    @classmethod
    def load(
        cls, run: PathLike | None = None, changes: Mapping[str, Any] | None = None, trust_code: bool = False
    ) -> CarDetector:
        """The detector of a run's folder, ``best`` folder or checkpoint, or of an ONNX export or its folder.

        By default it is ``default_detector``. An export needs no TensorFlow. See ``load_run`` for the arguments.
        """
        run = default_detector() if run is None else run
        if model := find_export(run):
            return ExportedCarDetector(model, changes or {})
        require_tensorflow(run)
        from tensorvision.analyze import load_run

        loaded = load_run(run, changes=changes, trust_code=trust_code)
        return cls(loaded.hypes, loaded.sess, loaded.image_pl, loaded.inf_out)

    def detect(self, image: ImageLike, min_score: float = 0.0, order: str = "RGB") -> Detections:
        """The objects in an image (see ``as_pixels``), in its own pixels. FastBox's may reach beyond it.

        ``order`` is that of an array's channels: "RGB", or "BGR" as OpenCV gives them.
        """
        rgb = as_pixels(image, order, "RGB")
        resized = resize_for_net(self.hypes, rgb)
        started = time.perf_counter()
        probabilities, boxes = self._net(resized)
        computed = time.perf_counter()
        found = stitch(
            at_size(self.hypes, *resized.shape[:2]), probabilities, boxes, self.hypes["tau"], min_score
        )
        self.net_seconds += computed - started
        self.post_seconds += time.perf_counter() - computed
        self.images += 1
        scale = np.divide(rgb.shape[1::-1], resized.shape[1::-1])
        return found._replace(boxes=found.boxes * np.tile(scale, 2), class_names=self.class_names)

    def detect_stream(
        self, images: Iterable[ImageLike], min_score: float = 0.0, order: str = "RGB"
    ) -> Iterator[Detections]:
        """``detect`` for each image in order, each as soon as it is ready. Another thread reads a few ahead."""
        detect = functools.partial(self.detect, min_score=min_score, order=order)
        return prompt_map(detect, each_image(images), threads=1)  # The net uses every core.


class ExportedCarDetector(CarDetector):
    """The same on ONNX Runtime."""

    def __init__(self, model: Path, changes: Mapping[str, Any]) -> None:
        hypes, run = exported_hypes(model, changes), open_exported(model)
        self._start(hypes, lambda image: run(image[None].astype(np.float32)).values())
