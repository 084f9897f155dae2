"""MTCNN's three networks, their weights and their training."""
