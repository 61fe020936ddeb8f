"""The public JSON types and operations, each defined once.

Routes, the OpenAPI documents and the Python clients are all derived from these definitions.
`operations` has the mechanism, and docs/adding-an-operation.md shows its use.
"""
