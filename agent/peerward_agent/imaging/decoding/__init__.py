"""From an original to cached pixels, in processes of their own."""
