"""The editor of models."""

from marina_router.portal.editor.pages import routes

__all__ = ["routes"]
