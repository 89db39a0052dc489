"""Scores of a model's predictions, what may be shared of them, and the report."""
