"""The site's home folder: keys, records and blobs."""
