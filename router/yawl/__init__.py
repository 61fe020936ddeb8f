"""YAWL's own HTTP interfaces and announcements."""

from router.router import Courier, Router

COURIERS: dict[object, Courier] = {}


class Interfaces:
    def __init__(self, router: Router) -> None:
        self._router = router
