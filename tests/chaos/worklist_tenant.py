"""A tenant that uses the portal's worklist, which allocates and starts its work."""

from tests.chaos import models
from tests.chaos.clients import Tenant
from tests.chaos.faces import JsonFace
from tests.chaos.records import WEBHOOK


class WorklistTenant(Tenant):
    """Its cases stay open until the round is over, and are cancelled once all has been started."""

    def _set_up(self, listener):
        self.records.destinations = (WEBHOOK,)
        clerks = [{"login": f"clerk{number}", "roles": ["Clerk"]} for number in range(3)]
        self._json.must("POST", "/people", {"items": clerks}, "people")
        self._json.must("POST", "/specifications", models.desk().encode(), "model")
        self._json.must("POST", "/webhooks", {"url": listener.url(self.name, WEBHOOK)}, "webhook")

    def _habits(self):
        return [(JsonFace, lambda face: face.launch(models.DESK))]

    def _may_cancel(self, case):
        items = self._json.must("GET", f"/cases/{case['id']}")["items"]
        return all(item["status"] != "enabled" for item in items)
