"""Differential privacy: clip, then add noise, then account."""
