"""What routers and engines say to each other, and the connection that carries it."""
