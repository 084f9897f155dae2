"""Training settings, as in MTCNN-Tensorflow's `train_models/MTCNN_config.py`. They are read when a graph is built."""

from easydict import EasyDict

config = EasyDict(
    BATCH_SIZE=384,
    # Online hard example mining: learn only from this share of a batch, the samples with the largest loss.
    CLS_OHEM=True,
    CLS_OHEM_RATIO=0.7,
    BBOX_OHEM=False,
    BBOX_OHEM_RATIO=0.7,
    # Unused, as in the original: the class loss has a fixed 1e-10.
    EPS=1e-14,
    # The rate falls to a tenth after each of these epochs.
    LR_EPOCH=[6, 14, 20],
)
