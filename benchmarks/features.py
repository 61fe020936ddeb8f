"""The features beyond YAWL's, through each interface, at a usual size and at ten times that."""

from functools import partial
from statistics import median

from benchmarks.breadth import best_time
from benchmarks.feature_tenant import (
    PEOPLE,
    ROWS,
    SELECTED,
    TASKS,
    bpmn_model,
    feature_tenant,
    text_model,
)
from benchmarks.filling import vacuum

_SCALES = (1, 10)
_INTERFACES = ("JSON API", "client", "portal", "command")


async def _page(visitor, path, button="", says="", typed="", files=None):
    """Opens a page, types in each of its empty fields, and presses a button."""
    status = await visitor.get(path)
    if button:
        empty = "//main//input[not(@type='hidden' or @value!='')]/@name | //textarea/@name"
        fields = dict.fromkeys(visitor.page.xpath(empty) if typed else (), typed)
        status = await visitor.press(button, fields, files)
    assert status == 200 and says in visitor.text, f"{path}: {visitor.text[:500]}"


async def _download(visitor, path):
    (await visitor.http.get(path)).raise_for_status()


def _first(rows):
    return anext(aiter(rows))


def _cases(t):
    """Yields a title, and a call for each of `_INTERFACES` that has the feature."""
    client, api, run, page = t.client, t.api, t.command, partial(_page, t.admin)

    def key():
        return t.desk.pop()[1]

    def case():
        return t.long.pop()[0]

    def some():
        return [case() for _ in range(SELECTED * t.scale)]

    yield (
        "send a message",
        lambda: api("POST /messages", name="paid", key=key(), data={"amount": 1}),
        lambda: t.send(key()),
        lambda: page(f"/cases/messages/send?name=paid&key={key()}", "Send", "took", "1"),
        lambda: run(f"messages send paid --key {key()} amount=1"),
    )
    yield (
        "list kept messages",
        lambda: api("GET /messages"),
        lambda: _first(client.messages.list()),
        lambda: page("/cases/messages", says="early"),
        lambda: run("messages list"),
    )
    yield (
        "move a case",
        lambda: api(f"POST /cases/{case()}/migrate", version="2.0"),
        lambda: client.cases.migrate(case()),
        lambda: page(f"/cases/{case()}/migrate", "Move", "now on version"),
        lambda: run(f"cases migrate {case()}"),
    )
    yield (
        "move many cases",
        lambda: api("POST /cases/batch/migrate", ids=some()),
        lambda: client.cases.migrate_many(some()),
        None,
        lambda: run(f"cases migrate {' '.join(some())}"),
    )
    repair = {"cancel": ["A0"], "enable": ["A1"], "reason": "Wrong"}
    yield (
        "repair a case",
        lambda: api(f"POST /cases/{case()}/repair", **repair),
        lambda: client.cases.repair(case(), **repair),
        lambda: page(f"/cases/{case()}/repair?cancel=A0&enable=A1", "Repair", "repaired", "Wrong"),
        lambda: run(f"cases repair {case()} --cancel A0 --enable A1 --reason Wrong"),
    )
    yield (
        "list incidents",
        lambda: api("GET /incidents"),
        lambda: _first(client.incidents.list()),
        lambda: page("/cases/incidents", says="Broken"),
        lambda: run("incidents list"),
    )
    yield (
        "retry an incident",
        lambda: api(f"POST /incidents/{t.incidents.pop()}/retry"),
        lambda: client.incidents.retry(t.incidents.pop()),
        lambda: page(f"/cases/{t.incidents.pop().partition(':')[0]}", "Retry"),
        lambda: run(f"incidents retry {t.incidents.pop()}"),
    )


def _models(t):
    size = TASKS * t.scale

    def uploads(title, suffix, write):
        def new():
            return write(t.fresh("m"), size)

        return (
            f"upload and check {title}",
            lambda: t.api("POST /specifications", new()),
            lambda: t.client.specifications.upload(new()),
            lambda: _page(t.admin, "/models", "Upload", "Sound", files={"file": ("m", new())}),
            lambda: t.command(f"specifications upload {t.file(suffix, new())}"),
        )

    async def edit(action, **fields):
        """As the editor's script does after a key."""
        if "/models/drafts/" not in t.admin.path:
            await t.admin.post("/models/drafts/templates/minimal")
        fields |= {"text": text_model(t.fresh("m"), size).decode(), "revision": t.fresh("a.")}
        fields["csrf_token"] = t.admin.page.xpath("string(//*[@name='csrf_token']/@value)")
        sent = t.admin.http.post(f"{t.admin.path}/{action}", data=fields | {"_background": "yes"})
        (await sent).raise_for_status()

    yield uploads("text", ".yaml", text_model)
    yield uploads("BPMN", ".bpmn", bpmn_model)
    drawn = t.file(".bpmn", bpmn_model("m", size))
    convert = f"convert {drawn} {drawn.with_suffix('.yaml')} --force"
    yield "convert BPMN to text", None, None, None, lambda: t.command(convert)
    yield "editor: save", None, None, lambda: edit("save"), None
    yield "editor: preview", None, None, lambda: edit("preview"), None
    yield "editor: trial case", None, None, lambda: edit("preview", pane="trial"), None
    yield "editor: open", None, None, lambda: _page(t.admin, t.admin.path), None


def _front_office(t):
    client, api, run, page = t.client, t.api, t.command, partial(_page, t.admin)
    offered = t.desk[::-1]  # messages take from the other end

    def item():
        return f"{offered.pop()[0]}:Intake"

    async def claim_many():
        keys = [f"{offered.pop()[0]}/{serial[0]}/" for _ in range(SELECTED * t.scale)]
        await t.clerk.post("/work/selected/claim", item=keys)
        assert f"claimed {len(keys)} work" in t.clerk.page.text_content(), t.clerk.text[:500]

    async def worklist():
        await _page(t.clerk, "/work")
        serial[:] = t.clerk.listed("Offered to you")[0].split("/")[-1:]

    serial = []
    yield (
        "search by content",
        lambda: api("GET /cases?q=jans&where=cost>100"),
        lambda: _first(client.cases.search(q="jans", where="cost>100")),
        lambda: page("/cases?q=jans cost>100", says="desk-"),
        lambda: run("cases list -q jans --where cost>100"),
    )
    yield (
        "worklist",
        lambda: api("GET /people/bo/work"),
        lambda: _first(client.items.of_person("bo")),
        worklist,
        lambda: run("items worklist bo"),
    )
    yield (
        "search work",
        lambda: api("GET /items?q=jans"),
        lambda: _first(client.items.search(q="jans")),
        lambda: _page(t.clerk, "/work?q=jans&sort=newest", says="Jansen"),
        lambda: run("items list -q jans"),
    )
    yield "all work of a team", None, None, lambda: page("/work/all"), None
    yield (
        "claim",
        lambda: api(f"POST /items/{item()}/claim", person="bo"),
        lambda: client.items.claim(item(), "bo"),
        None,
        lambda: run(f"items claim {item()} --as bo"),
    )
    yield "claim many", None, None, claim_many, None
    yield (
        "add a note",
        lambda: api("POST /cases/1/notes", text="Called."),
        lambda: client.notes.add("1", "Called."),
        lambda: page("/cases/1/notes", "Add", "Rang.", "Rang."),
        None,
    )
    notes = (lambda: api("GET /cases/1/notes"), lambda: _first(client.notes.list("1")))
    yield "list notes", *notes, lambda: page("/cases/1/notes"), None
    yield "report", lambda: api("GET /reports"), client.reports.get, lambda: page("/reports"), None
    yield (
        "cases of a figure",
        lambda: api("GET /reports/cases?figure=open"),
        lambda: _first(client.reports.cases("open")),
        lambda: page("/reports/cases?figure=open"),
        None,
    )
    apply = partial(_page, t.citizen, "/forms/apply", "Send", "Thank", "Yes")
    yield "send the public form", None, None, apply, None

    dear = {"specification": "letter", "data": {"name": "Ada"}, "wait_seconds": 30}
    yield (
        "write a letter",
        lambda: api("POST /cases", **dear),
        lambda: client.cases.launch(**dear),
        None,
        None,
    )
    yield (
        "storage usage",
        lambda: api(f"GET admin/tenants/{t.name}"),
        None,
        lambda: _page(t.operator, f"/tenants/{t.name}", says="Storage"),
        lambda: run(f"tenants show {t.name}"),
    )


def _spreadsheets(t, kind):
    def people():
        name = t.fresh("Name")
        rows = ([f"person{n}", name, f"Role{n % 20}"] for n in range(PEOPLE * t.scale))
        return t.table(f".{kind}", [["login", "name", "roles"], *rows])

    def cases():
        name = t.fresh("Name")
        return t.table(f".{kind}", [["name", "cost"], *([name, n] for n in range(ROWS * t.scale))])

    async def import_people():
        await t.admin.get("/people")
        await t.admin.post("/people/import", files={"file": ("people", people().read_bytes())})
        assert await t.admin.press("Confirm") == 200 and t.admin.path == "/people"

    yield (
        f"import people from {kind}",
        lambda: t.api("POST /people/import", people().read_bytes()),
        lambda: t.client.people.import_file(people()),
        import_people,
        lambda: t.command(f"people import {people()} --yes"),
    )
    launch = "cases launch shipping --from {}"
    yield f"launch from {kind}", None, None, None, lambda: t.command(launch.format(cases()))
    for what in ("people", "cases", "reports"):
        export = partial(_download, t.admin, f"/{what}/export?format={kind}")
        yield f"export {what} as {kind}", None, None, export, None


async def _times(site, scale):
    times = {}
    async with feature_tenant(site, scale) as t:
        await vacuum(site)
        tables = (row for kind in ("csv", "xlsx") for row in _spreadsheets(t, kind))
        for title, *calls in (*_cases(t), *_front_office(t), *_models(t), *tables):
            for interface, call in zip(_INTERFACES, calls, strict=True):
                if call:
                    tries = 1 if interface == "command" else 3
                    times[title, interface] = (await best_time(call, tries))[0]
    return times


async def features(site, report):
    small, large = [await _times(site, scale) for scale in _SCALES]
    growth = {name: large[name] / small[name] for name in large}
    for name in sorted(large, key=large.get):
        print(f"{small[name]:8.0f} ms {large[name]:8.0f} ms {growth[name]:5.1f} x ", *name)
    for interface in _INTERFACES:
        names = [name for name in large if name[1] == interface]
        usual, tenfold = (median(times[name] for name in names) for times in (small, large))
        slowest, steepest = max(names, key=large.get), max(names, key=growth.get)
        report.row(
            f"{len(names)} features by {interface}, at the usual size and at ten times that",
            f"median {usual:,.0f} and {tenfold:,.0f} ms; slowest {small[slowest]:,.0f} and"
            f" {large[slowest]:,.0f} ms ({slowest[0]}); worst growth {growth[steepest]:.1f} times"
            f" ({steepest[0]})",
        )
