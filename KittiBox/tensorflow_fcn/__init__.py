"""FCN8 on VGG16. Plug-ins may import this package as plain ``tensorflow_fcn``."""
