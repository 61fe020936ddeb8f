"""`marina offline`: the portal's forms for one file, with no network, Ray or database."""
