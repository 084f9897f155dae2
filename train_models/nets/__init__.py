"""The three face nets as data, their losses, and the weights that were published for them."""
