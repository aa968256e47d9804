"""The one error that the solver raises for input that it cannot work with."""


class ModelError(ValueError):
    """A mesh, load or record cannot be solved. The message is written for the user."""
