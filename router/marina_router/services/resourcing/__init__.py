"""The rules of the built-in worklist, as pure functions: who is who, and who gets which work."""
