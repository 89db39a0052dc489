"""Secure aggregation: rounds in which a site learns only the sum of the updates."""
