"""Mirroring a batch of arrays, for a training loop of the user's own."""

import random

import numpy as np

from prepare_data.samples import FACE, LANDMARK, mirrored_landmarks, mirrored_offsets


def random_flip_images(
    image_batch: np.ndarray,
    label_batch: np.ndarray,
    landmark_batch: np.ndarray,
    bbox_batch: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """On half of its calls, mirror the face and landmark samples in place. Returns the images and landmarks.

    Give `bbox_batch`, which the original lacks, to have the mirrored faces' box offsets mirrored too.
    """
    if random.random() < 0.5:
        faces, with_points = label_batch == FACE, label_batch == LANDMARK
        image_batch[faces | with_points] = image_batch[faces | with_points][:, :, ::-1]
        landmark_batch[with_points] = mirrored_landmarks(landmark_batch[with_points])
        if bbox_batch is not None:
            bbox_batch[faces] = mirrored_offsets(bbox_batch[faces])
    return image_batch, landmark_batch
