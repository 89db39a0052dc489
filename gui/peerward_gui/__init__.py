"""The desktop window's package: a control client, like the command line."""
