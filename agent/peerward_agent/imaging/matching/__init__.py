"""Which files a table, a folder or an input means."""
