"""Looking after a site: its backups, its service and its support bundle."""
