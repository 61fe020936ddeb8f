"""The server's side of offline work: checking a partition out, and taking it back."""
