"""Specifications."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from marina.schemas.fields import (
    Data,
    NoArguments,
    Page,
    Record,
    Request,
    Text,
    Upload,
    doc,
    one_of,
)
from marina.schemas.operations import (
    NOTHING,
    SVG,
    XML,
    Mode,
    Resource,
    document,
    listed,
    operation,
    paged,
    stream,
)
from marina.schemas.scopes import LAUNCH, READ, WORK


class SpecificationName(Record, frozen=True):
    id: str
    uri: str
    version: str


class SpecificationSummary(SpecificationName, frozen=True):
    name: str
    documentation: str
    uploaded_at: datetime
    open_cases: int


class Task(Record, frozen=True):
    id: str
    net: str
    name: str
    documentation: str
    kind: Annotated[str, one_of(Literal["manual", "automated", "composite", "empty"])]
    multiple_instance: bool


class Specification(SpecificationSummary, frozen=True):
    nets: Annotated[list[str], doc("The root net comes first.")]
    tasks: list[Task]
    warnings: list[str]


class Checked(Specification, frozen=True):
    verdict: Annotated[str, doc("Of a brief check of its soundness.")]
    verdict_summary: str


class Schemas(Record, frozen=True):
    """JSON Schemas, draft 2020-12."""

    input: Data
    output: Data


Version = Annotated[str, doc("The highest that is loaded, by default.")]


class OfSpecification(Request, frozen=True):
    name: Annotated[str, doc("Its `id` or `uri`, with `~` for `/`.", "hello")] = field(
        name="specification"
    )


class OfVersion(OfSpecification, frozen=True):
    version: Version = ""


class OfNet(OfVersion, frozen=True):
    net: Annotated[str, doc("The root net, by default.")] = ""


class OfTask(OfSpecification, frozen=True):
    task: str
    version: Version = ""
    net: Annotated[str, doc("Where several nets have such a task.")] = ""


class SpecificationLog(OfSpecification, frozen=True):
    version: Annotated[str, doc("All, unloaded ones too, by default.")] = ""
    data: Annotated[bool, doc("Whether events carry their data.")] = True


class SpecificationFilter(Request, frozen=True):
    specification: Annotated[Text, doc("Its `id` or `uri`.")] = ""
    version: Annotated[Text, doc("Of that specification. All versions, by default.")] = ""


PUBLIC_PER_HOUR, MOST_PUBLIC_PER_HOUR = 100, 10_000
PUBLIC_MEGABYTES, MOST_PUBLIC_MEGABYTES = 10, 25


class OpenForm(OfSpecification, frozen=True):
    per_hour: Annotated[
        int, Meta(ge=1, le=MOST_PUBLIC_PER_HOUR), doc("How many cases the public may launch.")
    ] = PUBLIC_PER_HOUR
    megabytes: Annotated[
        int, Meta(ge=0, le=MOST_PUBLIC_MEGABYTES), doc("Of files, for one case.")
    ] = PUBLIC_MEGABYTES


class PublicForm(Record, frozen=True):
    specification: str
    url: str
    per_hour: int
    megabytes: int


class Specifications(Resource[Mode], per_model=True):
    upload = listed(
        "POST /specifications",
        Upload,
        Checked,
        "Loads a `.yaml`, `.yawl` or `.bpmn` file. A file may hold several specifications.",
        status=201,
        per_model=False,
    )
    list = paged(
        "GET /specifications",
        NoArguments,
        SpecificationSummary,
        "Lists every loaded version, in order of upload.",
        scope=READ,
    )
    get = operation(
        "GET /specifications/{specification}",
        OfVersion,
        Specification,
        "Shows it with its tasks.",
        scope=READ,
    )
    unload = operation(
        "DELETE /specifications/{specification}",
        OfVersion,
        NOTHING,
        "Unloads one that has no open cases. Of several loaded versions, one must be named.",
    )
    versions = listed(
        "GET /specifications/{specification}/versions",
        OfSpecification,
        SpecificationSummary,
        "Lists its loaded versions, the lowest first.",
        page=Page,
        scope=READ,
    )
    download = document(
        "GET /specifications/{specification}/document",
        OfVersion,
        XML,
        "Gives it as a YAWL file, in UTF-8.",
        scope=READ,
    )
    source = document(
        "GET /specifications/{specification}/source",
        OfVersion,
        "text/plain",
        "Gives the file that was uploaded, in its own notation and in UTF-8.",
        scope=READ,
    )
    draw = document(
        "GET /specifications/{specification}/drawing", OfNet, SVG, "Draws a net as SVG.", scope=READ
    ).giving(bytes.decode)
    case_schema = operation(
        "GET /specifications/{specification}/schema",
        OfVersion,
        Schemas,
        "Describes what a launch takes, and what a completed case gives.",
        scope=READ | LAUNCH,
    )
    task_schema = operation(
        "GET /specifications/{specification}/tasks/{task}/schema",
        OfTask,
        Schemas,
        "Describes what the task's work items show, and what completes them.",
        scope=READ | WORK,
    )
    open_form = operation(
        "PUT /specifications/{specification}/public-form",
        OpenForm,
        PublicForm,
        "Lets anyone launch its newest version from a form, or changes that form's limits.",
    )
    close_form = operation(
        "DELETE /specifications/{specification}/public-form",
        OfSpecification,
        NOTHING,
        "Closes its form to the public. Receipts keep working.",
    )
    public_forms = listed(
        "GET /public-forms",
        NoArguments,
        PublicForm,
        "Lists the forms that are open to the public.",
        scope=READ,
    )
    xes = stream(
        "GET /specifications/{specification}/xes",
        SpecificationLog,
        XML,
        "Exports the event log of its cases.",
        scope=READ,
    )
