"""What KittiBox's encoders have in common: the type they compute in, and the dict they return."""

from pathlib import Path

from tensorvision.hypes import Hypes, lookup
from tensorvision.tf1 import tf

CPU_INFO = Path("/proc/cpuinfo")


def compute_type(hypes: Hypes) -> tf.DType:
    """The type named by ``arch.precision``; for "auto", bfloat16 where that is the faster."""
    name = lookup(hypes, "arch.precision", "float32")
    if name == "auto":
        return tf.bfloat16 if _bfloat16_is_fast() else tf.float32
    return tf.as_dtype(name)


def _bfloat16_is_fast() -> bool:
    """It takes both a CPU with instructions for it and oneDNN. Emulated, it is slower than float32."""
    # It has no public name. Imported here, it comes after tensorvision.tf1 has quietened TensorFlow.
    from tensorflow.python.util._pywrap_util_port import IsMklEnabled

    flags = CPU_INFO.read_text().split() if CPU_INFO.is_file() else []
    return "avx512_bf16" in flags and IsMklEnabled() and not tf.config.get_visible_devices("GPU")


def feature_dict(
    hypes: Hypes, deep: tf.Tensor, early: tf.Tensor, middle: tf.Tensor | None = None
) -> dict[str, tf.Tensor]:
    """The decoder's input, in float32: ``deep_feat`` at stride 32, ``early_feat`` at 8, and ``middle_feat`` at 16."""
    if lookup(hypes, "solver.freeze_encoder", False) or early.dtype != tf.float32:
        # Channels that rezoom never reads need be neither cached nor converted.
        early = early[:, :, :, : hypes.get("early_feat_channels")]
    maps = {"deep_feat": deep, "early_feat": early, "middle_feat": middle}
    return {name: tf.cast(net, tf.float32) for name, net in maps.items() if net is not None}
