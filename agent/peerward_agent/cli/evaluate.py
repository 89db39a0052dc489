"""`peerward evaluate`."""


def evaluate() -> None:
    """Score a model on labelled data."""
    raise NotImplementedError
