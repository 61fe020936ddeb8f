"""Exponential back-off."""


def backoff(failures: int, first: float, longest: float) -> float:
    """The pause after so many failures in a row: none, `first`, then doubling up to `longest`."""
    return min(longest, first * 2.0 ** min(failures - 1, 32)) if failures > 0 else 0.0
