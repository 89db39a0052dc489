"""Attention maps: where in an image a network looked, and how that is drawn."""
