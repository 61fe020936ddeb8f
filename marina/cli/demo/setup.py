"""Makes a town's tenant, staff and models, unless an earlier run has."""

import secrets
from importlib.resources import files
from pathlib import Path

import msgspec

from marina.cli.demo import permit
from marina.cli.demo.towns import STAFF, Town
from marina.client import Client, NewPerson, NotFound
from marina.client.management import ManagementClient
from marina.core.refusals import Cause, Refusal
from marina.node.folder import DataFolder
from marina.runtime.files import private_file

_REFERENCE = "permit"
_MODELS = ("complaint", "clinic", "hello")
PUBLIC_MODEL = "street-party"


def _example(name: str, notation: str = "yawl") -> bytes:
    return (files("marina_examples") / f"{name}.{notation}").read_bytes()


class Login(msgspec.Struct):
    api_key: str
    admin_password: str
    passwords: dict[str, str]


class TownSetup:
    def __init__(self, tenant_url: str, admin_url: str, admin_token: str, folder: Path) -> None:
        self._tenant_url = tenant_url
        self._admin = ManagementClient(admin_url, admin_token)
        self._folder = folder
        # One that the operator has chosen may guard more than a demo.
        source = DataFolder(folder).admin_token_source()
        self.token_hint = admin_token if Path(source).parent == folder else f"in {source}"

    def found(self, town: Town) -> Login:
        login = self._login(town)
        with Client(self._tenant_url, login.api_key) as client:
            known = {person.login for person in client.people.list()}
            client.people.put(
                NewPerson(
                    name,
                    email=f"{name}@{town.name}.example",
                    password=login.passwords[name],
                    roles=[role],
                    launches=True,
                )
                for name, role in STAFF.items()
                if name not in known
            )
            loaded = {one.uri for one in client.specifications.list()}
            for name in _MODELS:
                if name not in loaded:
                    client.specifications.upload(_example(name))
            if PUBLIC_MODEL not in loaded:
                client.specifications.upload(_example(PUBLIC_MODEL, "yaml"))
                client.specifications.open_form(PUBLIC_MODEL)
            if _REFERENCE not in loaded:
                if _REFERENCE not in (one.name for one in client.references.list()):
                    self._admin.references.publish(_REFERENCE, permit.first_version())
                client.references.configure(_REFERENCE, town.choices)
                client.specifications.upload(permit.second_version(town.choices))
                client.calendar.change(zone="Europe/Amsterdam", holidays="NL")
        return login

    def _login(self, town: Town) -> Login:
        kept = self._folder / f"demo-{town.name}.json"
        if not self._exists(town):
            made = self._admin.tenants.add(town.name, title=town.title, colour=town.colour)
            passwords = {name: secrets.token_hex(6) for name in STAFF}
            login = Login(made.api_key or "", made.yawl_password or "", passwords)
            with private_file(kept, overwrite=True) as file:
                file.write(msgspec.json.encode(login))
        try:
            return msgspec.json.decode(kept.read_bytes(), type=Login)
        except (OSError, msgspec.DecodeError):
            message = f"There is a tenant {town.name}, but {kept} does not hold its credentials."
            raise Refusal(Cause.CONFLICT, f"{message} It is left as it is.") from None

    def _exists(self, town: Town) -> bool:
        try:
            self._admin.tenants.get(town.name)
        except NotFound:
            return False
        return True
