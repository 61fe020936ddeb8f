"""Reports on cases and work, from the totals that engines keep."""
