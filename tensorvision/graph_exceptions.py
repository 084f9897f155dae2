"""The one list of the ways in which the port's graphs may differ from the originals'."""

from tensorvision.graphs.structure import GraphException

EXPANDED_BY_TENSORFLOW = (
    GraphException("Gradients", r"(.*/)?gradients(_\d+)?/.*", opaque=True),
    GraphException("ones_like is a constant now", r"(.*/)?ones_like(_\d+)?(/.*)?"),
    GraphException("flatten names its shape differently", r"Flatten/.*"),
    GraphException(
        "softmax no longer flattens its input, as it does in the published checkpoints",
        r"conv4_1/(Shape|Rank|Sub|Slice|concat|Reshape)(_1)?(/.*)?",
    ),
    GraphException("Convolutions no longer leave unused constants", r".*/(dilation_rate|Conv2D/Shape)"),
    GraphException("Dropout selects instead of multiplying", r"(.*/)?dropout(_\d+)?/.*"),
    GraphException(
        "Clipping passes a NaN on by adding", r".*/clip_by_global_norm/(IsFinite|Const_1|Select|sub|add)"
    ),
)

CAR_FIXES = (
    GraphException("split no longer leaves an unused constant", r"(Processing/)?Const"),
    GraphException(
        "VGG's weights are loaded, not constants", r"(conv\d_\d|fc[67])/\w+/Initializer/(Const|load)"
    ),
)
# The seeds follow from `rnd_seed`, which the original ignored. A token counts the process's Python ops.
CAR_FREE_ATTRIBUTES = ("seed", "seed2", "token")

FACE_FIXES = (
    GraphException(
        "Records are parsed once and drawn in a seeded order, many at a time",
        r"(TFRecordReaderV2|ReaderReadV2|ParseSingleExample|DecodeRaw|draw_samples)(_\d+)?(/.*)?"
        r"|Reshape(_4|_8|_12)?/shape|batch(_\d)?/fifo_queue_(enqueue|EnqueueMany)",
        opaque=True,
    ),
    GraphException(
        "Colour distortion, which never acted, is off",
        r"(random_uniform(_\d)?|adjust_(contrast|brightness|hue|saturation))(/.*)?",
    ),
    GraphException("A kind of sample that a batch lacks adds 0, not NaN", r"or_zero(_\d)?(/.*)?"),
    GraphException("Scalars are merged apart from histograms, which are written less often", r"scalars/.*"),
)

# For `train_models/compare_checkpoint.py` alone. The originals' versions number their loss nodes differently, so
# it holds the layers to their structure, and all else to its values.
OUTSIDE_FACE_LAYERS = GraphException(
    "Not what a layer computes",
    r"(?!(conv\d(_\d)?|pool\d|fc1|(cls|bbox|landmark)_fc)/).*|.*/(Initializer|activations|Momentum)(/.*)?",
)
