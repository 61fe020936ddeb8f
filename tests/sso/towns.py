"""A tenant whose people log in through the provider."""

from testbed.town import PortalTenant

RULES = [
    {"claim": "groups", "value": "clerks", "roles": ["Clerk"]},
    {"claim": "groups", "value": "leads", "roles": ["Lead"], "launches": True},
    {"claim": "realm.roles", "value": "admin", "administrator": True},
]


class SsoTenant(PortalTenant):
    async def connect(self, provider, client=None):
        self.provider, self.redirect_uri = provider, f"{self.url}/login/sso/callback"
        self.client = client or provider.register(self.redirect_uri)
        await self.change(**self.client, rules=RULES)

    async def change(self, **changes):
        changed = await self.api("PATCH", "/sso", json=changes)
        assert changed.status_code == 200, changed.text

    async def begin(self, subject, visitor=None, start="/login/sso", **form):
        """Gives a visitor who is on the way back from the provider, and the address of that."""
        visitor = visitor or self.stranger()
        return visitor, await self.provider.callback_for(visitor.http, start, subject, **form)

    async def sign_on(self, subject, **claims):
        self.provider.put_user(subject, **{"groups": ["clerks"]} | claims)
        visitor, callback = await self.begin(subject)
        await visitor.get(callback)
        return visitor

    async def people(self):
        return {one["login"]: one for one in (await self.api("GET", "/people")).json()["items"]}

    async def put_person(self, **person):
        return await self.api("POST", "/people", json={"items": [person]})


async def is_in(visitor):
    await visitor.get("/work")
    return visitor.path == "/work"
