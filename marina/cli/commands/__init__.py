"""The subcommands. Each module has a `register`, and imports what is heavy only when it runs."""
