"""The kit that the portal, the dashboard and the offline runner make their pages with.

It imports no database and no Ray.
"""

from router.pages.downloads import download, spreadsheet
from router.pages.site import Link, LoginNeeded, Site, base_of, next_page, posted, text_of

__all__ = [
    "Link",
    "LoginNeeded",
    "Site",
    "base_of",
    "download",
    "next_page",
    "posted",
    "spreadsheet",
    "text_of",
]
