"""Actions on the engine itself. A tenant has none of its own, so most can only say why not."""

import platform
from importlib.metadata import version

from marina.core.refusals import Cause, Refusal
from marina_router.services.yawl_xml.markup import SUCCESS, elements
from marina_router.yawl.calls import A, B, Call, action

_NO_HIBERNATE = "Marina does not use Hibernate. Its operator has the dashboard and /metrics."
_NO_STANDBY = "Marina fails over between its engines by itself, so none is promoted or demoted."
REFUSED_BY_DESIGN = {
    "getHibernateStatistics": _NO_HIBERNATE,
    "promote": _NO_STANDBY,
    "demote": _NO_STANDBY,
    "pollPerfStats": "Engines are shared between tenants. Their figures are for the operator.",
}


@action(A, "getHibernateStatistics", "promote", "demote")
@action(B, "pollPerfStats")
async def refuse(call: Call) -> str:
    raise Refusal(Cause.FORBIDDEN, REFUSED_BY_DESIGN[call.form["action"]])


@action(A, "setHibernateStatisticsEnabled")
async def set_statistics(call: Call) -> str:
    if call.form["enabled"].lower() == "true":
        raise Refusal(Cause.FORBIDDEN, _NO_HIBERNATE)
    return SUCCESS


@action(A, "isHibernateStatisticsEnabled")
async def has_statistics(call: Call) -> str:
    return "false"


@action(A, "getExternalDBGateways")
async def data_gateways(call: Call) -> str:
    """List no data gateways: they are Java classes, and tenants upload no code."""
    return "<ExternalDataGateways></ExternalDataGateways>"


_BUILD = elements(
    BuildNumber=version("yawl-marina"),
    OS=platform.system(),
    Version="6.1",  # of the interfaces, which is what clients compare
    BuildDate="",
    BuiltBy="Marina",
    OSVersion="",
    JavaVersion="",
)


@action(A, "getBuildProperties")
async def build_properties(call: Call) -> str:
    return f"<buildproperties>{_BUILD}</buildproperties>"
