"""The Peers screen."""
