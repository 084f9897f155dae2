"""Training the face nets: `configuration` resolves a command, `plan` checks it, and `trainer` carries it out."""
