"""Several real agents on one machine."""
