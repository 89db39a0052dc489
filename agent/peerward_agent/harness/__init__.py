"""Several real agents on one machine."""

MAX_SITES = 100
