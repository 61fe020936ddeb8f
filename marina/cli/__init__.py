"""The `marina` command line."""
