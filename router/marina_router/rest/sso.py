"""Handlers for the portal's single sign-on."""

from marina.schemas.fields import NoArguments
from marina.schemas.sso import Sso, SsoChange, SsoSettings
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services import sso

api = Routes("Single sign-on")


@api.serves(Sso.get)
async def get_sso(call: Call, _: NoArguments) -> SsoSettings:
    return await sso.show(call.tenant)


@api.serves(Sso.change)
async def change_sso(call: Call, asked: SsoChange) -> SsoSettings:
    return await sso.change_sso(call.tenant, asked, call.change)


@api.serves(Sso.remove)
async def remove_sso(call: Call, _: NoArguments) -> None:
    await call.change(sso.remove_sso)
