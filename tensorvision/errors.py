"""The error that is the user's to put right."""


class UserError(ValueError):
    """A bad file, argument or setting. The message is one line that names it and gives the cause."""
