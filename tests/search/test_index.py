"""The index follows the cases: through changes, crashes, upgrades, imports and erasure."""

import asyncio

import httpx
import pytest

from marina.core.commands import Launch
from marina.core.hidden_variables import hidden_variables
from marina.core.notations.files import read_model
from marina.core.refusals import Refusal
from marina.core.search_checks import problems_with, searched_values
from marina.core.search_terms import parse_content, parse_typed
from marina.store import search_index
from marina.store.erasure import delete_cases
from marina_engine.indexer import Indexer
from marina_engine.memory import INDEXING_BYTES
from marina_router.services import cases
from marina_router.services.search import specification_ids
from testbed.fleet import Fleet, eventually
from testbed.models import load, model, net, task, var
from tests.engine.driving import CALLER
from tests.rest.api import Api

APPLICATION = model(
    net(
        "Case",
        "start > Check > Decide > end",
        task(
            "Check",
            reads="name",
            writes="name",
            inputs={"shown": var(attributes={"blackout": "true"})},
            starting={"shown": "<shown>{/Case/ssn/text()}</shown>"},
        ),
        inputs={"name": "string", "cost": "decimal", "ssn": "string"},
    ),
    uri="case",
)


@pytest.fixture
async def api(database_url):
    async with Fleet(database_url) as fleet, httpx.AsyncClient(trust_env=False) as http:
        api = await Api.of_new_tenant(fleet, http)
        await api.upload(APPLICATION)
        yield api


async def launch(api, name, cost=1, **members):
    return (await api.launch("case", {"name": name, "cost": cost, "ssn": "s999"}, **members))["id"]


async def finds(api, expected, **params):
    async def found():
        reply = await api.send("GET", "/cases", params=params)
        return reply.is_success and [one["id"] for one in reply.json()["items"]] == expected

    await eventually(found)


async def complete(api, item, **data):
    await api.post(f"/items/{item}/complete", {"data": data})


async def sql(api, statement):
    def run(connection):
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None

    return await api.fleet.database.write(run)


async def test_cases_and_items_are_found_by_words_and_comparisons(api):
    jansen = await launch(api, "Mevr. Jansen-Çelik", 1200.5, reference="BP-2027-0042")
    other = await launch(api, "De Wit", 900, reference="BP-2027-0043")
    await finds(api, [other, jansen], q="bp-2027")
    for words in ("Jansen", "0042", "CELIK jan", "bp-2027-0042"):
        await finds(api, [jansen], q=words)
    await finds(api, [jansen], where="cost>1000")
    await finds(api, [other], where=["cost >= 900", "name=de wit"])
    items = await api.all("/items", q="jansen", where="cost>1000")
    assert [item["id"] for item in items] == [f"{jansen}:Check"]
    assert "cost>1000" in (await api.get("/cases", 422, where="cost"))["detail"]

    await complete(api, f"{jansen}:Check", name="Pietersen")
    await complete(api, f"{jansen}:Decide")
    await finds(api, [jansen], q="pieters", state="completed")
    for absent in ({"q": "jansen"}, {"q": "s999"}):
        assert await api.all("/cases", **absent) == []
    stranger = await Api.of_new_tenant(api.fleet, api.http)
    assert await stranger.all("/cases", q="pietersen") == []


async def test_a_comparison_on_a_variable_that_cannot_be_searched_says_so(api):
    async def refusal(path, where, **more):
        return (await api.get(path, 422, where=where, **more))["detail"]

    await api.upload(model(net("Other", "start > Read > end", inputs={"prijs.ex": "decimal"})))
    await finds(api, [await launch(api, "Ada")], where="COST>0")
    await finds(api, [], where=["cost>0", "Prijs.ex>0"])
    for path in ("/cases", "/items"):
        assert "cots that can be searched. Did you mean cost?" in await refusal(path, "cots>0")
    assert "a variable cost" in await refusal("/cases", "cost>0", specification="Other")
    # A hidden variable looks like one that does not exist, and is never suggested.
    hidden, absent = await refusal("/cases", "ssn=s999"), await refusal("/cases", "ssnn=s999")
    assert hidden == absent.replace("ssnn", "ssn") and "Did you mean" not in absent


async def test_tenants_who_share_a_batch_each_get_their_own_terms_and_totals(api, monkeypatch):
    others = [await Api.of_new_tenant(api.fleet, api.http) for _ in range(2)]
    for other in others:
        await other.upload(APPLICATION)
    towns, together, shared = dict(enumerate([api, *others])), Indexer._index_together, set()

    async def noting(indexer, group):
        shared.update(done := await together(indexer, group))
        return done

    async def one_case(n, town):
        case = await launch(town, f"before{n} " + "large " * 5000 * (n == 2))
        await finds(town, [case], q=f"before{n}")
        await complete(town, f"{case}:Check", name=f"after{n}")
        await finds(town, [], q="before")
        return case

    monkeypatch.setattr(Indexer, "_index_together", noting)
    rounds = []
    while len(shared) < 4:  # it is chance whether two tenants meet in one turn of one engine
        assert len(rounds) < 200
        rounds.insert(0, await asyncio.gather(*(one_case(*one) for one in towns.items())))
    for n, town in towns.items():
        await finds(town, [cases[n] for cases in rounds], q=f"after{n}")
        assert await town.all("/cases", q=f"after{(n + 1) % 3}") == []

    async def counted():
        totals = (
            "SELECT sum(size) FROM report_totals WHERE kind = 'worked' GROUP BY tenant_id, span"
        )
        return [row[0] for row in await sql(api, totals)] == [len(rounds)] * 6

    await eventually(counted)


async def test_the_index_catches_up_with_what_a_crash_lost(api, monkeypatch):
    changed, ended = await launch(api, "Before"), await launch(api, "Before")
    await finds(api, [ended, changed], q="before")
    monkeypatch.setattr(Indexer, "_index_changed", lambda *_: eventually(lambda: True))
    for case in (changed, ended):
        await complete(api, f"{case}:Check", name="After")
    await complete(api, f"{ended}:Decide")
    new = await launch(api, "After")
    await api.fleet.restart()
    await finds(api, sorted([changed, ended, new], key=int, reverse=True), q="after")
    assert await api.all("/cases", q="before") == []


async def test_a_missing_index_is_built_and_until_then_no_search_is_partial(
    api, monkeypatch, caplog
):
    caplog.set_level("INFO", "marina_engine.indexer")
    monkeypatch.setattr("marina_engine.indexer._SWEPT_AT_ONCE", 2)
    cases = [await launch(api, "Jansen") for _ in range(5)]
    await api.post(f"/cases/{cases[0]}/cancel")
    await api.fleet.stop()
    for table in ("terms", "entries", "marks"):  # as after an upgrade, a restore or an import
        await sql(api, f"DELETE FROM search_{table}")
    await api.fleet.start_router()
    assert "being built" in (await api.get("/cases", 503, q="jansen"))["detail"]
    await api.fleet.start_engine(1)
    await eventually(lambda: api.fleet.database.read(search_index.is_built, api.tenant.id))
    assert {one["id"] for one in await api.all("/cases", q="jansen")} == set(cases)
    assert any(" is indexed down to case " in message for message in caplog.messages)


async def test_terms_go_with_their_case_and_a_late_write_does_not_bring_them_back(api):
    case = await launch(api, "Jansen")
    await api.post(f"/cases/{case}/cancel")
    await finds(api, [case], q="jansen")
    write = api.fleet.database.write
    late = {(api.tenant.id, int(case)): search_index.Entry(99, 1, ["wjansen"])}
    await write(delete_cases, api.tenant.id, [int(case)])
    await write(search_index.write_entries, late)
    assert await sql(api, "SELECT 1 FROM search_terms UNION SELECT 1 FROM search_entries") == []


async def test_large_cases_are_indexed_within_the_share(api):
    text = "Jansen " + " ".join(f"word{n}" for n in range(60_000))
    cases = [await launch(api, text, n) for n in range(10)]
    await api.post(f"/cases/{cases[0]}/cancel")
    await finds(api, sorted(cases, key=int, reverse=True), q="jansen", where="cost>=0")
    shares = [
        one.epoch.context.shares.indexing[api.tenant.id] for one in api.fleet.engines.values()
    ]
    assert len(text) < max(share.peak for share in shares) <= INDEXING_BYTES


@pytest.mark.parametrize("attribute", [{"hide": "true"}, {"blackout": "true"}, {"hideIf": "1"}])
def test_what_a_form_in_a_subnet_hides_is_hidden_in_the_root(attribute):
    root = net(
        "Root",
        "start > Sub > end",
        task("Sub", subnet="Inner", reads="name", writes="secret"),
        inputs={"name": "string"},
        locals={"secret": "string"},
    )
    ask = task(
        "Ask",
        reads="name",
        outputs={"answer": var(attributes=attribute)},
        completed={"secret": "<secret>{/Ask/answer/text()}</secret>"},
    )
    inner = net(
        "Inner", "start > Ask > end", ask, inputs={"name": "string"}, outputs={"secret": "string"}
    )
    hidden = hidden_variables(load(model(root, inner)))
    assert {name for owner, name in hidden if owner == "Root"} == {"secret"}


def test_what_only_the_launch_form_leaves_out_is_hidden_unless_a_task_shows_it():
    left_out = var(attributes={"hide": "true"})
    ask = task("Ask", outputs={"later": "string"}, completed={"later": "/Ask/later"})
    root = net("Root", "start > Ask > end", ask, inputs={"later": left_out, "never": left_out})
    assert hidden_variables(load(model(root))) == {("Root", "never")}


TYPED = """
model: typed
types:
  Person: {town: text, born: date}
  Goods: [food, Flowers]
input:
  amount: decimal
  granted: boolean
  goods: Goods
  sent: datetime
  day: date
  tags: list of text
  who: Person
tasks:
  Read: {}
"""


@pytest.mark.parametrize(
    ("comparison", "problem"),
    [
        *((one, "") for one in ("amount>1e3", "Day>2030-06", "day=2030-06-02", "tags.item=7")),
        *((one, "") for one in ("who.town=99,99", "sent<2000-02-29T12:00", "day=2030-06")),
        *((one, "") for one in ("granted=Ja", "granted!=0", "goods=flowers", "goods>f")),
        *((one, "with =yes or =no") for one in ("granted=maybe", "granted>no")),
        *((one, "one of food, Flowers") for one in ("goods=fod", "goods!=fod")),
        *((one, "with a number") for one in ("amount=99,99", "amount>abc", "amount!=inf")),
        *((one, "with a date") for one in ("day>2030", "day>2030-13-45", "day=06/02/2030")),
        *(
            (one, "with a date")
            for one in ("day<2030-06-02T12:00", "day<20300602", "who.born=soon")
        ),
        ("sent>2030-06-02 9.00", "2030-12-31 09:00"),
        ("tags=blue", "such as tags.item"),
        ("who=ede", "such as who.town"),
        *((one, None) for one in ("who.twon=ede", "amount.cents=1", "amoun=1")),
    ],
)
def test_a_comparison_is_checked_against_its_variables_type(comparison, problem):
    [spec], [parsed] = read_model(TYPED).specifications, parse_content("", [comparison]).comparisons
    found = problems_with(parsed, searched_values(spec))
    if problem:
        assert problem in found[0]
    else:
        assert found == ([] if problem is None else [""])


async def test_flags_and_periods_find_what_they_mean(api):
    await api.upload(TYPED)

    async def launched(granted, day):
        data = f"<amount>1</amount><granted>{granted}</granted><goods>food</goods>"
        data += f"<sent>{day}T12:00:30Z</sent><day>{day}</day><tags/>"
        data += "<who><town>Ede</town><born>2000-01-01</born></who>"
        tenant = await api.fleet.router.tenant(api.tenant.id)
        [typed] = await specification_ids(tenant, "typed")
        return str(await cases.launch(tenant, typed, CALLER, Launch(f"<typed>{data}</typed>")))

    april, first, last, june = [
        await launched(*one)
        for one in (
            ("true", "2030-04-30"),
            (1, "2030-05-01"),
            (0, "2030-05-31"),
            ("false", "2030-06-01"),
        )
    ]
    for wheres, expected in (
        ("granted=yes|granted=true|granted!=nee", [first, april]),
        ("granted=no|granted=0|granted!=yes", [june, last]),
        ("day=2030-05|sent=2030-05", [last, first]),
        ("day!=2030-05", [june, april]),
        ("day<=2030-05|sent<=2030-05-31|sent<=2030-05-31 12:00", [last, first, april]),
        ("day>2030-05|sent>2030-05-31|sent>=2030-06|sent=2030-06-01", [june]),
    ):
        for where in wheres.split("|"):
            await finds(api, expected, where=where)


@pytest.mark.parametrize("words", ["fee=33.33", "jansen goods != food", "fee>=1", "fee≥100"])
def test_a_comparison_among_words_is_refused(words):
    with pytest.raises(Refusal, match=r"[Cc]ompar"):
        parse_content(words)


def test_any_path_into_an_open_or_recursive_type_can_be_compared():
    parts = "".join(f'<xs:element name="{one}" type="Tree" minOccurs="0"/>' for one in "ab")
    tree = f'<xs:complexType name="Tree"><xs:sequence>{parts}</xs:sequence></xs:complexType>'
    root = net("Open", "start > Read > end", inputs={"tree": "Tree", "any": "anyType"})
    values = searched_values(load(model(root, schema=tree)))
    for path in ("any", "any.thing", "tree" + ".a.b" * 20):
        assert problems_with(parse_content("", [f"{path}=1"]).comparisons[0], values) == [""]


def test_two_comparisons_are_not_taken_for_one():
    for joined in ("cost>1 cost<9", "cost>1, name=x", "cost>1&cost<9"):
        with pytest.raises(Refusal, match="of its own"):
            parse_content("", [joined])
    assert parse_content("", ['note="so x=1"']) == parse_typed('note="so x=1"')


def test_the_bounds_of_a_variable_are_one_criterion():
    between = parse_content("", ["cost>1", "cost<9", "cost>=5", "name>a"]).criteria
    assert between == parse_content("", ["cost>=5", "cost<9", "name>a"]).criteria
    assert len(between) == 2


def test_a_search_box_takes_words_and_comparisons_together():
    typed = parse_typed('cost > 1000 jansen site.town="De Klomp" 0042')
    given = parse_content("jansen 0042", ["cost>1000", "site.town=de klomp"])
    assert typed.criteria == given.criteria
    assert parse_typed("at<2030-05-01 14:30 ede") == parse_content("ede", ["at<2030-05-01 14:30"])


@pytest.mark.parametrize(
    "typed", ["cost>", "cost>1.000,50", "cost=>5", "--", " ".join("abcdefghijklm")]
)
def test_a_search_that_cannot_be_meant_is_refused(typed):
    with pytest.raises(Refusal):
        parse_typed(typed)


@pytest.mark.parametrize(
    "value",
    [
        *("31-01-2027", "31/01/2027", "1/31/27", "2027-1-31", "2027/01/31", "31.1.2027"),
        *("31 Jan 2027", "31-01-2027 12:00", "€50", "$ 1,250.50", "50 €", "21%"),
    ],
)
def test_a_date_or_amount_that_would_sort_wrongly_is_refused(value):
    with pytest.raises(Refusal, match="or a date as 2030-12-31"):
        parse_content("", [f"due<{value}"])
    assert parse_content("", [f"due={value}"])  # a text variable may hold just that


@pytest.mark.parametrize("value", ["2027-01-31", "2027-01", "2027-01-31T12:00", "BP-2027-0042"])
def test_what_sorts_as_it_is_written_can_be_compared(value):
    assert parse_content("", [f"due<{value}"])


def test_only_a_search_box_doubts_a_point_before_three_digits():
    with pytest.raises(Refusal, match=r"Write 1250 or 1\.2500"):
        parse_typed("jansen cost>1.250")
    assert parse_typed("cost>1.2500").criteria == parse_content("", ["cost>1.250"]).criteria


def test_a_comparison_is_not_taken_for_two_words():
    with pytest.raises(Refusal, match="Only words"):
        parse_content("jansen cost > 50")
    assert parse_content("Jan <jan@example.org>") == parse_content("jan example org")
