"""The evaluation plug-in and the KITTI metric."""
