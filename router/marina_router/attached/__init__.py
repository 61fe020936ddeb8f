"""Stock YAWL engines behind the router.

Marina keeps a tenant's specifications, accounts and services itself. Only cases live on an attached
engine. Nothing here runs for a tenant that has none.
"""
