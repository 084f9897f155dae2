"""The face nets in the forms that `Detection/export.py` writes."""
