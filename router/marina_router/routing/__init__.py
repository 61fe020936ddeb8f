"""Routes commands to engines: the id map, the links, fan-out and the tenant cache."""
