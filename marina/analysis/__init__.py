"""Analyses of a model: soundness, partitions, planning, configuring and drawing. No I/O."""
