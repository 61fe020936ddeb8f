"""Pages, forms and error replies for the portal, the dashboard and offline work."""
