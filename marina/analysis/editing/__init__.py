"""What the portal's editor works out from a model's text. A server calls it in the sandbox."""
