"""Nodes, engines and routers."""

from typing import Annotated, Literal

from msgspec import Meta

from marina.schemas.fields import NoArguments, Record, Request, doc, one_of
from marina.schemas.management.fields import ById, ByName, Id, Line, Page, Words
from marina.schemas.management.tenants import Case, OfTenant, Specification
from marina.schemas.operations import NOTHING, Mode, Resource, listed, operation, paged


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
    yawl_url: Annotated[str, doc("Of an attached YAWL engine, as are all that follow.")] = ""
    tenants: list[str] = []
    worklist_url: Annotated[str, doc("Its `DefaultWorklist`, if it is to be `exclusive`.")] = ""
    exclusive: Annotated[bool, doc("It announces to Marina alone, so it can be shared.")] = False
    problem: Annotated[str, doc("Why it is silent, or what holds up its drain.")] = ""
    notes: Annotated[list[str], doc("Only in the reply to attaching it.")] = []
    new_passwords: Annotated[dict[str, str], doc("By account or service. Shown this once.")] = {}


class KeptSpecifications(Record, frozen=True):
    specifications: list[str]


class Node(Record, frozen=True):
    name: str
    state: Annotated[str, doc("`serving`, `lost` or `stopped`.")]
    address: str
    roles: list[str]
    cores: int
    pools: list[str]
    codelets: Annotated[list[str], doc("Those that were installed on it when it started.")]
    engines: list[int]
    routers: list[int]


class TenantShare(Record, frozen=True):
    name: str
    open_cases: int


class EngineSearch(Request, frozen=True):
    node: Words = ""


class EngineRequest(Request, frozen=True):
    node: Annotated[Line, doc("Left empty, the controller chooses.")] = ""
    yawl_url: Annotated[Line, doc("To attach a running YAWL engine instead.")] = ""
    user: Annotated[Line, doc("An account on that engine.")] = "admin"
    password: Line = ""
    tenant: Annotated[Line, doc("The first tenant gets what is on it. Later ones share it.")] = ""
    moved_urls: Annotated[
        dict[Line, Line], doc("How the URLs of its services begin, and how they do for Marina.")
    ] = {}


class OfEngine(Request, frozen=True):
    engine: Id


class Detachment(OfEngine, frozen=True):
    tenant: Annotated[Line, doc("Only this tenant stops using it.")] = ""
    abandon_cases: Annotated[bool, doc("Count its open cases as cancelled.")] = False


class Keeping(OfTenant, frozen=True):
    specifications: Annotated[
        list[Line], Meta(max_length=1000), doc("URIs or identifiers, or `*` for all.")
    ]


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
        "Adds an engine, which is `starting` until the controller has started it."
        " With `yawl_url`, attaches a running YAWL engine.",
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
    detach_engine = operation(
        "POST /engines/{engine}/detach",
        Detachment,
        NOTHING,
        "Forgets an attached engine without moving anything, and without calling it.",
    )
    kept = operation(
        "GET /tenants/{name}/kept-specifications",
        OfTenant,
        KeptSpecifications,
        "Lists the specifications whose new cases start on the tenant's attached engines.",
    )
    keep = operation(
        "PUT /tenants/{name}/kept-specifications",
        Keeping,
        KeptSpecifications,
        "Replaces that list. A specification that needs Java is always kept there.",
    )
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
