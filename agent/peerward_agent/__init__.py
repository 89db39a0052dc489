"""One hospital's program."""
