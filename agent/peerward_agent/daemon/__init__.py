"""Carries out the protocol's effects, queues jobs and answers control requests."""
