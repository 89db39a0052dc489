"""Whose fault it is decides what happens next."""


class PeerwardError(Exception):
    """Something could not be done. The message gives the cause and the remedy, for a person."""

    exit_status = 1


class InputError(PeerwardError):
    """The operator's command or file is wrong, and nothing was changed."""

    exit_status = 2


class PeerError(Exception):
    """A peer sent something that the protocol forbids. It is dropped, and the site goes on."""
