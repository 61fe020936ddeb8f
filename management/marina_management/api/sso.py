"""Handlers for the dashboard's single sign-on."""

from marina.schemas.fields import NoArguments
from marina.schemas.management.sso import DashboardSso, DashboardSsoChange, DashboardSsoSettings
from marina_management.api.routing import Call, Routes
from marina_management.services import sso

api = Routes("Single sign-on")


def _own_url(call: Call) -> str:
    return f"{call.headers.get('x-forwarded-proto', call.url.scheme)}://{call.url.netloc}"


@api.serves(DashboardSso.get)
async def get_sso(call: Call, _: NoArguments) -> DashboardSsoSettings:
    return await call.management.database.read(sso.show, _own_url(call))


@api.serves(DashboardSso.change)
async def change_sso(call: Call, asked: DashboardSsoChange) -> DashboardSsoSettings:
    return await sso.change(call.management, call.actor, asked, _own_url(call))


@api.serves(DashboardSso.remove)
async def remove_sso(call: Call, _: NoArguments) -> None:
    await sso.remove(call.management, call.actor)
