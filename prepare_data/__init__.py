"""The steps that turn annotated images into MTCNN's training records."""
