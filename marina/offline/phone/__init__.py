"""What a phone needs to do a partition, worked out beforehand, so that it needs no kernel."""
