"""Decides whether a specification is sound."""
