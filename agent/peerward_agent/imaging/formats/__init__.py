"""One file in: what it says about itself, and its pictures."""
