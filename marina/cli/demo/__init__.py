"""`marina up --demo`: two municipalities at work, set up through the public APIs alone."""

import threading
from contextlib import ExitStack
from pathlib import Path

from marina.cli import output
from marina.cli.demo.setup import Login, TownSetup
from marina.cli.demo.simulation import TownSimulation
from marina.cli.demo.towns import STAFF, TOWNS, Town
from marina.client import Client, MarinaError, Unavailable
from marina.core.refusals import Refusal

_PAUSE_SECONDS = 0.5
_ROUNDS = 7200  # an hour


def run(
    tenant_url: str, admin_url: str, admin_token: str, data_folder: Path, rounds: int = _ROUNDS
) -> None:
    """Sets the demo up and simulates its work. It blocks meanwhile, so give it a thread."""
    output.tell("Setting up the demo.")
    with ExitStack() as stack:
        try:
            town_setup = TownSetup(tenant_url, admin_url, admin_token, data_folder)
            logins = {town: town_setup.found(town) for town in TOWNS}
            simulations = [
                TownSimulation(town, stack.enter_context(Client(tenant_url, login.api_key)))
                for town, login in logins.items()
            ]
            for town_simulation in simulations:
                town_simulation.create_initial_cases()
        except (Refusal, MarinaError) as error:
            output.tell(f"marina: The demo could not be set up. {error}")
            return
        print(_welcome(tenant_url, admin_url, town_setup.token_hint, logins), flush=True)
        _simulate(simulations, rounds)


def _simulate(simulations: list[TownSimulation], rounds: int) -> None:
    """Steps each town's simulation.

    One that is refused stops: a visitor has suspended its tenant, or revoked its key.
    """
    pause = threading.Event()
    for _ in range(rounds):
        for town_simulation in list(simulations):
            try:
                town_simulation.step()
            except Unavailable:
                pass
            except MarinaError as error:
                output.tell(
                    f"marina: The demo leaves {town_simulation.town.title} alone now. {error}"
                )
                simulations.remove(town_simulation)
        pause.wait(_PAUSE_SECONDS)


def _welcome(url: str, admin_url: str, token_hint: str, logins: dict[Town, Login]) -> str:
    lines = [
        "",
        "The demo is ready.",
        f"  Dashboard    {admin_url}",
        f"  Token        {token_hint}",
    ]
    lines.append(f"  JSON API     {url}/docs")
    for town, login in logins.items():
        lines += ["", f"{town.title}: {town.about}", f"  Portal       {url}/portal/{town.name}"]
        lines.append(f"  Public forms {url}/public/{town.name}/")
        lines.append(f"  Mail         {url}/portal/{town.name}/settings/mail")
        lines.append(f"  {'admin':<12} {login.admin_password}")
        lines += [f"  {name:<12} {login.passwords[name]}  ({role})" for name, role in STAFF.items()]
        lines += [f"  API key      {login.api_key}", f"  YAWL         {url}/yawl-{town.name}"]
    key = next(iter(logins.values())).api_key
    call = f"curl -H 'Authorization: Bearer {key}' '{url}/api/v1/cases?state=open&limit=3'"
    lines += ["", "In a portal, log in as clerk1 to do some work, or as admin to follow the cases."]
    return "\n".join([*lines, "Or try:", f"  {call}", "", "Ctrl-C stops Marina."])
