"""Drafts of models, and publishing them."""
