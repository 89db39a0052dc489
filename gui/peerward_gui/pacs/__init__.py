"""The PACS screen."""
