"""What tenants can do, whichever face they use. Each rule stands here or below, once."""
