"""Jobs that do one thing to all the cases that a search has found."""
