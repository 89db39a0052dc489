"""Several real sites on one machine."""

MAX_SITES = 100
