"""The operator's API, on the admin port. The dashboard shows the same types."""
