"""The requests that a daemon answers, and their client."""
