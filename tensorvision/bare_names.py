"""Importing this lets a script import KittiBox's ``utils`` and ``tensorflow_fcn`` by those bare names."""

from tensorvision.runs.plugins import allow_bare_names

allow_bare_names()
