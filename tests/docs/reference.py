"""Writes docs/reference/ and the README's drawing from the code. `make reference` runs it."""

import inspect
import json
import math
import re
from typing import Literal, get_args, get_origin

import msgspec
import typer

from marina import Client
from marina.analysis.drawing import draw_net
from marina.cli.main import build
from marina.client.management import ManagementClient
from marina.core.notations.files import read_model
from marina.schemas.management.tenants import SettingChanges
from marina.schemas.operations import Method, Operation, Resource
from marina.schemas.scopes import ADMINISTER, ANY, SCOPES
from marina.store.tenants import TenantSettings
from testbed.corpus import ROOT

FOLDER = ROOT / "docs" / "reference"
_NOTICE = "<!-- `make reference` writes this page from the code. Change it there. -->"
_ANYWHERE = "http://127.0.0.1"  # the clients are only inspected
_TITLES = {
    "": "The tenant",
    "audit": "Audit log",
    "bulk": "Bulk jobs",
    "checkouts": "Offline check-outs",
    "items": "Work items",
    "keys": "API keys",
    "references": "Reference models",
    "sso": "Single sign-on",
}
_NODES = ("marina up", "marina node")
# The variables that are no flag of a node. A test looks for any that is missing here.
_OTHER_VARIABLES = {
    "MARINA_KEY": "The deployment's key. Without it, the file `key` in the data folder",
    "MARINA_ADMIN_TOKEN": "The operator's bearer token. Without it, the file `admin-token` there",
    "MARINA_KEY_FILE": "A file that holds the key",
    "MARINA_ADMIN_TOKEN_FILE": "A file that holds the admin token",
    "MARINA_ADMIN_URL": "The admin port, for the operator's commands",
    "MARINA_URL": "The tenant port, for a tenant's commands, the Python client and workers",
    "MARINA_API_KEY": "A tenant's API key, for the same",
    "MARINA_BACKUP_PASSPHRASE": "The passphrase of [a backup's secrets](../backup.md#encryption)",
    "MARINA_SOURCE_PASSWORD": "The password of a YAWL engine that is imported or attached",
    "MARINA_YAWL_PASSWORD": "A tenant's YAWL password, for `import-yawl` and `finish-import`",
    "MARINA_WORKER": "Set by Marina itself, in the processes that run codelets",
}


def _prose(text):
    """One line of Markdown, in which `<` and `*` outside code stay what they are."""
    parts = re.split(r"(`[^`]*`)", " ".join((text or "").split()))
    return "".join(one if one.startswith("`") else re.sub("[<*]", r"\\\g<0>", one) for one in parts)


def _table(headings, rows):
    """Leaves out the columns that are empty in every row."""
    columns = [one for one in zip(headings, *rows, strict=True) if any(one[1:])]
    lines = [[cell.replace("|", r"\|") for cell in line] for line in zip(*columns, strict=True)]
    text = ["| " + " | ".join(line) + " |" for line in lines]
    return "\n".join([*text[:1], "|---" * len(columns) + "|", *text[1:]]) if rows else ""


def _page(title, *parts):
    return "\n\n".join(filter(None, [f"# {title}", _NOTICE, *parts])) + "\n"


def _link(heading):
    return f"#{heading.lower().replace(' ', '-')}"


def _commands(group, path="marina"):
    for name, command in sorted(getattr(group, "commands", {}).items()):
        if not command.hidden:
            yield f"{path} {name}", command
            yield from _commands(command, f"{path} {name}")


def _spelling(parameter):
    if parameter.param_type_name == "argument":
        return parameter.name.upper() + "..." * (parameter.nargs == -1)
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    value = parameter.metavar or parameter.name.upper().strip("_")
    return names if parameter.is_flag else f"{names} {value}"


def _default(parameter):
    if parameter.required:
        return "Required"
    value = parameter.default
    if value is True:
        return f"`{parameter.opts[0]}`"
    return (
        ""
        if value is False or value in (None, "", math.inf)
        else f"`{getattr(value, 'value', value)}`"
    )


def _literals(kind):
    if get_origin(kind) is Literal:
        return get_args(kind)
    return [one for part in get_args(kind) for one in _literals(part)]


def _choices(parameter):
    choices = ", ".join(f"`{one}`" for one in _literals(parameter.type_descriptor.annotation))
    return choices and f" One of {choices}."


def _parameters(command):
    rows = [
        (
            f"`{_spelling(one)}`",
            f"`{one.envvar}`" if one.envvar else "",
            _default(one),
            _prose(one.help) + _choices(one),
        )
        for one in command.params
        if not one.hidden
    ]
    return _table(("Argument or option", "Variable", "Default", "Meaning"), rows)


def _command_line():
    return typer.main.get_command(build())


def commands():
    found = dict(_commands(_command_line()))
    overview = [
        (f"[`{path}`]({_link(path)})", _prose(command.help.split("\n\n")[0]))
        for path, command in found.items()
        if path.count(" ") == 1
    ]
    sections = []
    for path, command in found.items():
        sections.append(f"{'#' * (path.count(' ') + 1)} {path}")
        sections += map(_prose, command.help.split("\n\n"))
        see = f"Its options are among the [settings](settings.md{_link(path)})."
        sections.append(see if path in _NODES else _parameters(command))
    return _page(
        "Commands",
        "Every command of `marina`, as `--help` describes it. A group's own options go before the"
        " verb: `marina cases --url URL list`. [Using the command line](../command-line.md)"
        " explains how to give data, and lists the exit codes.",
        _table(("Command", "Does"), overview),
        *sections,
    )


def _resources(client):
    """By heading: each resource's attribute on the client, and its methods by name."""
    for name, resource in {**vars(client), "": client}.items():
        if isinstance(resource, Resource):
            members = inspect.getmembers(type(resource), lambda one: isinstance(one, Method))
            yield _TITLES.get(name, name.capitalize()), name, members


def _takes(operation):
    fields = {one.name: one for one in msgspec.structs.fields(operation.request)}
    given = operation.in_body | operation.in_query | operation.in_headers
    names = [f"**`{n}`**" if fields[field].required else f"`{n}`" for n, field in given.items()]
    return ", ".join(["A file"] * operation.takes_file + names + ["pages"] * bool(operation.paging))


def _scope(operation):
    scopes = operation.scopes - ADMINISTER or ADMINISTER
    named = " or ".join(f"`{one}`" for one in SCOPES if one in scopes)
    return ("Any" if operation.scopes == ANY else named) + " †" * (not operation.per_model)


def _routes(members):
    operations = [(name, one) for name, one in members if isinstance(one, Operation)]
    return sorted(operations, key=lambda pair: (pair[1].path, pair[1].method))


def _row(operation):
    route = f"`{operation.method} {operation.path}`"
    return route, _prose(operation.description), _takes(operation)


_TAKES = (
    "**Takes** names the members of the JSON body of a POST, PUT or PATCH, and otherwise the query"
    " parameters. Required ones are bold. Where the body is a file, the rest goes in the query."
    " A list in *pages* also takes `cursor` and `limit`."
)


def operations():
    sections, headings = [], []
    for heading, attribute, members in _resources(Client(_ANYWHERE, "key")):
        prefix = ".".join(filter(None, ["client", attribute]))
        rows = [(*_row(one), _scope(one), f"`{name}`") for name, one in _routes(members)]
        composite = ", ".join(f"`{n}`" for n, one in members if not isinstance(one, Operation))
        headings.append(f"[{heading}]({_link(heading)})")
        sections += [
            f"## {heading}",
            _table(("Route", "Does", "Takes", "Scope", f"On `{prefix}`"), rows),
            composite and f"Built on these, `{prefix}` also has {composite}.",
        ]
    return _page(
        "Operations of the JSON API",
        "Every route below `/api/v1` on the tenant port, with its method on the"
        " [Python client](../python.md). [The JSON API](../json-api.md) shows how to use them, and"
        " `/docs` on a running Marina has each member's type and each reply.",
        _TAKES,
        "**Scope** is what the [API key](../permissions.md) needs. `administer` includes"
        " every scope. A key that is limited to some models cannot call a route with a †.",
        " · ".join(headings),
        *sections,
    )


def management_operations():
    sections = []
    for heading, _, members in _resources(ManagementClient(_ANYWHERE, "token")):
        rows = [_row(one) for _, one in _routes(members)]
        sections += [f"## {heading}", _table(("Route", "Does", "Takes"), rows)]
    return _page(
        "Operations of the management API",
        "Every route below `/api/v1` on the admin port. Each needs the admin token as its bearer"
        " token. [Managing a deployment](../management.md) shows how to use them, and `/docs` on"
        " that port has each member's type and each reply.",
        f"{_TAKES} A name that begins with `Marina-` is a header.",
        *sections,
    )


def _described(kind):
    if isinstance(kind, msgspec.inspect.Metadata):
        return (kind.extra_json_schema or {}).get("description") or _described(kind.type)
    return next(filter(None, map(_described, getattr(kind, "types", ()))), "")


def _tenant_settings(kind, defaults, prefix=""):
    for field in kind.fields:
        if isinstance(field.type, msgspec.inspect.StructType):
            yield from _tenant_settings(field.type, defaults[field.name], f"{field.name}.")
        elif not field.required:
            default = json.dumps(defaults[field.name])
            yield f"`{prefix}{field.name}`", f"`{default}`", _prose(_described(field.type))


def settings():
    found = dict(_commands(_command_line()))
    nodes = {path: found[path] for path in _NODES}
    defaults = msgspec.to_builtins(TenantSettings())
    of_tenants = _tenant_settings(msgspec.inspect.type_info(SettingChanges), defaults)
    return _page(
        "Settings",
        "A node takes its settings as flags or as environment variables, and a flag wins."
        " [Operating Marina](../operating.md#settings) gives advice on them.",
        *(part for path, one in nodes.items() for part in (f"## {path}", _parameters(one))),
        "## Other variables",
        _table(("Variable", "Holds"), [(f"`{n}`", text) for n, text in _OTHER_VARIABLES.items()]),
        "[Tracing](../tracing.md) is set with the standard `OTEL_` variables.",
        "## A tenant's settings",
        "The operator sets these with `marina tenants set` or `PATCH /tenants/{name}`."
        " [Managing a deployment](../management.md#a-tenants-settings) explains quotas, storage"
        " and retention.",
        _table(("Setting", "Default", "Meaning"), list(of_tenants)),
    )


def readme_picture():
    text = re.search("```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    [spec] = read_model(text.encode()).specifications
    return draw_net(spec, spec.root.id) + "\n"


PAGES = {
    "commands.md": commands,
    "operations.md": operations,
    "management-operations.md": management_operations,
    "settings.md": settings,
    "../images/model.svg": readme_picture,
}

if __name__ == "__main__":
    for name, write in PAGES.items():
        (FOLDER / name).write_text(write())
