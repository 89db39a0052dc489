"""`peerward doctor`."""


def doctor() -> None:
    """Say which peers cannot be reached, and why."""
    raise NotImplementedError
