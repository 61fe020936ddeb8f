"""A tenant's secrets: storing them, and making calls with them."""
