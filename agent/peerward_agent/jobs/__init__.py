"""The slow work: plain functions from a frozen request to progress and files."""
