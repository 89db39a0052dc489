"""The Studies screen: the list, the form for a proposal, and the review."""
