"""The kit that the portal, the dashboard and the offline runner make their pages with.

It imports no database and no Ray.
"""

from marina.web.pages.downloads import download, spreadsheet
from marina.web.pages.merging import merge, seen_in
from marina.web.pages.requests import base_of, posted, text_of
from marina.web.pages.site import Link, LoginNeeded, Site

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
