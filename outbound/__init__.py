"""The one HTTP client that may call a tenant's URL."""
