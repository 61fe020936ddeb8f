"""Nodes, engines and routers."""

from typing import Annotated, Literal

from marina.schemas.fields import NoArguments, Record, Request, doc, one_of
from marina.schemas.management.fields import ById, ByName, Id, Line, Page, Words
from marina.schemas.management.tenants import Case, Specification
from marina.schemas.operations import Mode, Resource, listed, operation, paged


class Member(Record, frozen=True):
    id: int
    node: str
    state: Annotated[str, one_of(Literal["starting", "serving", "draining", "disabled", "silent"])]
    pid: int
    address: str
    requests: int


class Engine(Member, frozen=True):
    epoch: int
    open_cases: int
    pinned_tenants: list[str]


class Node(Record, frozen=True):
    name: str
    state: Annotated[str, doc("`serving`, `lost` or `stopped`.")]
    address: str
    roles: list[str]
    cores: int
    engines: list[int]
    routers: list[int]


class TenantShare(Record, frozen=True):
    name: str
    open_cases: int


class EngineSearch(Request, frozen=True):
    node: Words = ""


class EngineRequest(Request, frozen=True):
    node: Annotated[Line, doc("Left empty, the controller chooses.")] = ""


class OfEngine(Request, frozen=True):
    engine: Id


class TenantOnEngine(OfEngine, frozen=True):
    name: str


class SpecificationOnEngine(TenantOnEngine, frozen=True):
    specification: Id


class OfRouter(Request, frozen=True):
    router: Id


class Fleet(Resource[Mode]):
    nodes = listed("GET /nodes", NoArguments, Node, "Lists the machines.", page=Page)
    engines = listed("GET /engines", EngineSearch, Engine, "Lists the engines.", page=Page)
    add_engine = operation(
        "POST /engines",
        EngineRequest,
        Engine,
        "Adds an engine, which is `starting` until the controller has started it.",
        status=201,
    )
    engine = operation("GET /engines/{engine}", OfEngine, Engine, "Shows an engine.")
    drain_engine = operation(
        "DELETE /engines/{engine}",
        OfEngine,
        Engine,
        "Removes an engine, which is `draining` while its cases move to others.",
        status=202,
    )
    resume_engine = operation("POST /engines/{engine}/resume", OfEngine, Engine, "Ends a drain.")
    tenants_on = paged(
        "GET /engines/{engine}/tenants",
        OfEngine,
        TenantShare,
        "Lists the tenants that have open cases there.",
        Page,
        ByName,
    )
    specifications_on = paged(
        "GET /engines/{engine}/tenants/{name}/specifications",
        TenantOnEngine,
        Specification,
        "Lists the specifications that have open cases there.",
        Page,
        ById,
    )
    cases_on = paged(
        "GET /engines/{engine}/tenants/{name}/specifications/{specification}/cases",
        SpecificationOnEngine,
        Case,
        "Lists the open cases there, the newest first.",
        Page,
        ById,
    )
    routers = listed("GET /routers", NoArguments, Member, "Lists the routers.", page=Page)
    router = operation("GET /routers/{router}", OfRouter, Member, "Shows a router.")
    enable_router = operation(
        "POST /routers/{router}/enable", OfRouter, Member, "Has the balancer give it callers again."
    )
    disable_router = operation(
        "POST /routers/{router}/disable",
        OfRouter,
        Member,
        "Has the balancer give it no more callers.",
    )
