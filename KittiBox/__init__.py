"""KittiBox: the FastBox car detector (Teichmann and others, 2016), as plug-ins for TensorVision."""
