"""Hard examples: what the earlier nets detect, labelled for the next. Follows `gen_hard_example.py`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from Detection.cascade.candidates import convert_to_square, sizes
from Detection.settings import SCALE_FACTOR, check_settings, nets_up_to
from prepare_data.packs import Sampler
from prepare_data.samples import (
    BACKGROUND,
    BACKGROUND_IOU,
    PART_IOU,
    boxes_of,
    cut_samples,
    label_by_overlap,
)
from prepare_data.steps import MissingInput
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.errors import UserError
from tensorvision.support.boxes import best_iou
from tensorvision.support.files import PathLike
from train_models.nets.architectures import ARCHITECTURES

if TYPE_CHECKING:
    from train_models.weights import NetWeights

# A published name or a model folder, or a path for each net.
Weights = str | Mapping[str, PathLike]

THRESHOLDS = (0.3, 0.1)
MIN_FACE = 20
_LEAST_WIDTH = 20
_MOST_BACKGROUNDS = 60


def hard_samples(pixels: np.ndarray, image: AnnotatedImage, detections: np.ndarray, side: int) -> np.ndarray:
    """The samples of one BGR image from its N×5 detections, which come best first."""
    windows = convert_to_square(detections[:, :4]).round()
    inside = (windows[:, :2] >= 0).all(axis=1) & (windows[:, 2:] < pixels.shape[1::-1]).all(axis=1)
    windows = windows[inside & (sizes(windows)[:, 0] >= _LEAST_WIDTH)]

    boxes, is_example = boxes_of(image)
    backgrounds = windows[best_iou(windows, boxes, inclusive=True)[0] < BACKGROUND_IOU][:_MOST_BACKGROUNDS]
    best, nearest = best_iou(windows, boxes[is_example], inclusive=True)
    on_face = best >= PART_IOU
    hits = windows[on_face]

    samples = cut_samples(pixels, np.concatenate([hits, backgrounds]), side, BACKGROUND)
    if len(hits):
        faces = boxes[is_example][nearest[on_face]]
        samples["label"][: len(hits)] = label_by_overlap(best[on_face])
        samples["roi"][: len(hits)] = (faces - hits) / np.tile(sizes(hits), 2)
    return samples


@dataclass(frozen=True)
class Miner:
    """Mines hard examples for `net`: the paths of the earlier nets' weights, and the settings that they run at."""

    net: str
    sources: Mapping[str, PathLike]
    thresholds: tuple[float, ...]
    min_face: float

    @classmethod
    def find(
        cls,
        net: str,
        candidates: Sequence[Weights],
        thresholds: Sequence[float] = THRESHOLDS,
        min_face: float = MIN_FACE,
    ) -> Miner:
        """Take the first of the `candidates` that has weights for all the earlier nets."""
        from train_models.weights import find_weights

        earlier = nets_up_to(net)[:-1]
        check_settings(min_face, SCALE_FACTOR, thresholds, len(earlier))
        causes = []
        for weights in candidates:
            try:
                sources = {
                    n: find_weights(weights if isinstance(weights, str) else weights[n], n) for n in earlier
                }
            except UserError as error:
                causes.append(f" ({error})")
            else:
                return cls(net, sources, tuple(thresholds[: len(earlier)]), min_face)
        raise MissingInput(
            f"{net}'s samples are mined by {' and '.join(earlier)}: train the earlier nets first, "
            f"or name --weights{''.join(causes[:1])}"
        )

    def nets(self) -> list[NetWeights]:
        from train_models.weights import load_weights

        return [load_weights(source, name) for name, source in self.sources.items()]

    def identity(self) -> list[object]:
        """All that the mined samples depend on, but for the images."""
        return [
            [net.digest() for net in self.nets()],
            list(map(float, self.thresholds)),
            float(self.min_face),
        ]

    def sampler(self) -> Sampler:
        from Detection.cascade.assembly import cascade_of

        detector, side = cascade_of(self.nets(), self.thresholds, self.min_face), ARCHITECTURES[self.net].side
        return lambda pixels, image, _: hard_samples(pixels, image, detector.detect(pixels)[0], side)
