"""The kit that the portal, the dashboard and the offline runner make their pages with.

It imports no database and no Ray.
"""

from router.pages.downloads import download, spreadsheet
from router.pages.merging import merge, seen_in
from router.pages.requests import base_of, posted, text_of
from router.pages.site import Link, LoginNeeded, Site

__all__ = [
    "Link",
    "LoginNeeded",
    "Site",
    "base_of",
    "download",
    "merge",
    "posted",
    "seen_in",
    "spreadsheet",
    "text_of",
]
