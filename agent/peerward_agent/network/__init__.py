"""Encrypted links between sites, and finding them on the local network."""
