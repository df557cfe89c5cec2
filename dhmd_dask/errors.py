"""The error that users can mend."""


class InputError(ValueError):
    """Bad input. The message is one line that names the variable, the place and the remedy."""
