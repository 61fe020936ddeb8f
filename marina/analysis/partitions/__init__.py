"""Finds the groups of tasks that one person can do without a connection. See docs/partitions.md."""

from marina.analysis.partitions.search import Partition, find_partitions, partition_of, why_not

__all__ = ["Partition", "find_partitions", "partition_of", "why_not"]
