"""Who gets the work items of a task: Marina's automation, a YAWL service, or people.

Engines address announcements by it, and routers list and offer work by it.
"""

from marina.core.automation.codelets import NATIVE, is_automatic
from marina.core.model import Gateway, Specification, Task
from marina.store.destinations import DEFAULT_WORKLIST, Destination, Kind
from marina.store.tenants import TenantRecord


class Recipients:
    def __init__(self, tenant: TenantRecord) -> None:
        self.services = {one.url: one for one in tenant.destinations if one.kind is Kind.SERVICE}
        named = (one for one in self.services.values() if one.name == DEFAULT_WORKLIST)
        self.default_worklist = next(named, None)
        self._automates = not self.default_worklist or tenant.settings.run_automated_tasks

    def automates(self, gateway: Gateway) -> bool:
        """Whether Marina itself runs the task, and no service of the tenant."""
        wanted = self._automates or gateway.codelet in NATIVE
        return wanted and is_automatic(gateway) and gateway.service not in self.services

    def service_for(self, spec: Specification, task: Task) -> Destination | None:
        """The registered service that the task names, or else the default worklist."""
        gateway = spec.gateways.get(task.decomposition)
        if gateway is None or self.automates(gateway):
            return None
        return self.services.get(gateway.service, self.default_worklist)

    def is_manual(self, spec: Specification, task: Task) -> bool:
        """Whether people do the task, in whichever worklist."""
        gateway = spec.gateways.get(task.decomposition)
        return bool(gateway and not gateway.automated and gateway.service not in self.services)

    def is_for_portal(self, spec: Specification, task: Task) -> bool:
        """Whether people do the task in the built-in worklist."""
        return not self.default_worklist and self.is_manual(spec, task)

    def is_offered(self, spec: Specification, task: Task) -> bool:
        """Whether the built-in worklist offers the task's items by a rule of the model."""
        has_rule = bool(task.resourcing and task.resourcing.system_offers)
        return has_rule and self.is_for_portal(spec, task)
