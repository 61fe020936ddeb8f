"""Shows what Marina holds as the public types of `marina.schemas`."""
