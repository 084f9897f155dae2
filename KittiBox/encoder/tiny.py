"""A five-layer encoder for the demonstration and for trying things out. The original has no such file."""

from KittiBox.plugin import Hypes, compute_type, feature_dict, tf

LAYERS = ((16, 3), (32, 3), (32, 3), (64, 5), (128, 5))  # channels and kernel side; each has stride 2


def inference(hypes: Hypes, images: tf.Tensor, train: bool = True) -> dict[str, tf.Tensor]:
    """``deep_feat`` (128 channels), ``middle_feat`` (64) and ``early_feat`` (32) of RGB images, 0 to 255."""
    maps = [tf.cast((images - 128) / 64, compute_type(hypes))]
    for index, (channels, side) in enumerate(LAYERS, 1):
        net = maps[-1]
        with tf.variable_scope(f"tiny{index}"):
            shape = [side, side, net.shape[3], channels]
            kernel = tf.get_variable("filter", shape, initializer=tf.variance_scaling_initializer(2.0))
            biases = tf.get_variable("biases", [channels], initializer=tf.zeros_initializer())
            net = tf.nn.conv2d(net, tf.cast(kernel, net.dtype), 2, "SAME")
            maps.append(tf.nn.relu(tf.nn.bias_add(net, tf.cast(biases, net.dtype))))
    return feature_dict(hypes, maps[5], maps[3], maps[4])
