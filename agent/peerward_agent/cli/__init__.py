"""Thin commands over the control client, the harness and the jobs."""
