"""What tests and benchmarks share: model builders, databases, fleets and deployments."""
