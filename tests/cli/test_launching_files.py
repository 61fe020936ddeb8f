import os
import subprocess
import sys
from collections import Counter
from decimal import Decimal

import pytest
from sqlalchemy import delete

from marina.cli.case_data import launching
from marina.cli.case_data.number_formats import Conventions
from marina.cli.case_data.rows import Layout, read_rows
from marina.core.reader import read_specifications
from marina.store import idempotency
from marina.store.tenants import Quotas
from testbed.corpus import ROOT
from testbed.deployment import wait_for
from testbed.models import model, net

INPUTS = {"name": "string", "price": "decimal", "count": "long", "day": "date"}
ORDER = model(net("Order", "start > Pack > end", inputs=INPUTS), uri="order").encode()
CLEAN = "name,price,count,day\nZoë,1250.50,1000,2030-01-31\nAda,0.5,2,2030-02-01\n"
DATA = [
    {"name": "Zoë", "price": Decimal("1250.5"), "count": 1000, "day": "2030-01-31"},
    {"name": "Ada", "price": Decimal("0.5"), "count": 2, "day": "2030-02-01"},
]
SAVED_AGAIN = [
    'Orders\r\n\r\nName;Price;Count;Day;\r\n"Zoë";1.250,5;1 000;31-1-2030;\r\n'
    ";;;;\r\nAda;0,50;2;1-2-2030",
    'day,name,count,price\n1/31/2030 0:00,Zoë,1000.0,"1,250.50"\n2/1/2030,Ada,2,.5\n',
    "name\tprice\tcount\tday\nZoë\t1.2505E+03\t1000\t31 Jan 2030\nAda\t0.5\t2\t2030/02/01\n",
    '{"name":"Zoë","price":1250.500,"count":1000,"day":"2030-01-31"}\r\n\r\n'
    '{"day":"2030-02-01","count":2,"price":0.5,"name":"Ada"}',
]


def read(text, **conventions):
    spec = read_specifications(ORDER)[0]
    return read_rows(text.encode(), spec, Layout(Conventions(**conventions)))


@pytest.fixture
def launch(marina, client, tmp_path):
    client.specifications.upload(ORDER)

    def run(text, *options, encoding="utf-8", **expected):
        (tmp_path / "rows").write_bytes(text.encode(encoding))
        return marina("cases", "launch", "order", "--from", tmp_path / "rows", *options, **expected)

    return run


def launched(client):
    return [client.cases.get(case.id).data for case in client.cases.search("order")][::-1]


@pytest.mark.parametrize("text", [CLEAN, *SAVED_AGAIN])
def test_a_file_as_spreadsheets_save_it_reads_as_the_clean_one(text):
    rows, faults = read(text)
    assert ([row.data for row in rows], faults) == (DATA, [])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("1.250;1;2030-01-31", "could be 1.250 or 1250"),
        ("1,250;1;2030-01-31", "could be 1.250 or 1250"),
        ("1;1.000;2030-01-31", "could be 1.000 or 1000"),
        ("1;1;01/02/2030", "could be 2030-01-02 or 2030-02-01"),
        ("1;1,23457E+15;2030-01-31", "exponent"),
        ("1;2,5;2030-01-31", "whole number"),
    ],
)
def test_what_is_ambiguous_is_never_guessed(cells, cause):
    _, [fault] = read(f"name;price;count;day\nAda;1;1;2030-01-31\nZoë;{cells}\n")
    assert fault.line == 3 and cause in fault.message


def test_an_option_or_an_agreeing_column_settles_it():
    text = "name;price;count;day\nAda;1.250;1;01/02/2030\n"

    def first(text, **conventions):
        data = read(text, **conventions)[0][0].data
        return data["price"], data["day"]

    assert first(text, decimal="comma", dates="dmy") == (1250, "2030-02-01")
    assert first(text, decimal="point", dates="mdy") == (Decimal("1.25"), "2030-01-02")
    assert first(f"{text}B;2,5;1;13/02/2030") == (1250, "2030-02-01")
    assert [fault.line for fault in read(f"{text}B;2,5;1;13/02/2030\nC;2.5;1;2030-01-01")[1]] == [2]
    assert "--decimal comma" in read(f"{text}B;2.5;1;1/1/2030", decimal="comma")[1][1].message
    assert first("name,price,count,day\nAda,1.250,1,2030-01-31")[0] == Decimal("1.25")
    assert read('name,price,count,day\nAda,"1,250",1,2030-01-31')[1]


def test_all_faults_are_named_before_anything_is_launched(launch, client):
    good = '{"name": "A", "price": 1, "count": 1, "day": "2030-01-31"}'
    lines = [good, good[:-9], good.replace("price", "prize"), good.replace("01-31", "02-31"), "[]"]
    lines.append(good.replace('"price"', '"count": 2, "price"'))
    faults = launch("\n".join(lines), "--json", code=1)["faults"]
    assert [fault["line"] for fault in faults] == [2, 3, 4, 5, 6]
    assert '--ignore "notes"' in launch(CLEAN.replace("day", "day,notes"), code=1)
    assert "Line 4" in launch(f"{CLEAN}Total,1251,1002,2030-01-01\n", code=1)
    assert "Line 2: <day>" in launch(CLEAN.replace("2030-01-31", "31/01/30"), code=1)
    assert "no rows" in launch("name,price,count,day\n", code=1)
    assert "CSV UTF-8" in launch(CLEAN, encoding="cp1252", code=1)
    noted = CLEAN.replace("day", "day,notes")
    assert launch(noted, "--ignore", "Notes", "--dry-run") == "Would launch 2 of 2 rows.\n"
    assert launched(client) == []


def test_a_file_that_is_saved_again_days_later_launches_only_its_new_rows(
    launch, client, background, monkeypatch
):
    assert launch(CLEAN) == "Launched 2 of 2 rows.\n"
    keys = delete(idempotency.idempotency_keys)
    background.do(background.fleet.database.write(lambda connection: connection.execute(keys)))
    client.specifications.upload(ORDER.replace(b">0.1<", b">0.2<"))
    for text in SAVED_AGAIN:
        assert launch(text, "--json", encoding="utf-16")["launched"] == 0
    assert launch(CLEAN.replace("ë", "e\u0308\xa0"), "--json")["launched"] == 0
    twins = CLEAN + "Ada,0.5,2,2030-02-01\n"
    assert [row["new"] for row in launch(twins, "--json")["rows"]] == [False, False, True]
    monkeypatch.setattr(launching, "_LISTED_PER_LOOKUP", 0)  # as for a tenant with many cases
    assert "3 had been launched before" in launch(twins)
    assert launched(client) == [*DATA, DATA[1]]
    assert launch(twins, "--batch", "february", "--json")["launched"] == 3


def test_a_row_with_a_reference_is_known_by_that(launch, client):
    text = "Reference,name,price,count,day\nA-1,Ada,1,1,2030-01-31\n"
    launch(text)
    assert launch(text.replace("Ada", "Ada L."), "--json")["launched"] == 0
    assert "Line 2 has the reference" in launch(f"{text}A-1,Zoë,1,1,2030-01-31\n", code=1)
    launch(CLEAN, "--key", "Name")
    assert [case.reference for case in client.cases.search()] == ["Ada", "Zoë", "A-1"]


def test_a_run_that_a_quota_stops_says_where_and_can_be_taken_up(launch, background, tenant):
    def allow(cases):
        background.do(background.fleet.change_settings(tenant.id, quotas=Quotas(open_cases=cases)))

    allow(1)
    said = launch(CLEAN, code=7)
    assert "Launched 1 of 2" in said and "Line 3: " in said
    allow(5)
    assert "Launched 1 of 2" in launch(CLEAN)


def test_runs_that_are_killed_or_overlap_launch_each_row_once(launch, client, network, tmp_path):
    text = "name,price,count,day\n" + "".join(f"A,1,{n // 2},2030-01-31\n" for n in range(120))
    launch(text, "--dry-run")
    command = [sys.executable, "-m", "marina", "cases", "launch", "order", "--from"]
    options = {"cwd": ROOT, "env": os.environ | {"MARINA_URL": network.url}}
    network.loss = 0.05
    with subprocess.Popen([*command, tmp_path / "rows"], **options) as killed:
        wait_for(lambda: any(client.cases.search("order")))
        killed.kill()
    network.requests.clear()
    with subprocess.Popen([*command, tmp_path / "rows"], **options) as other:
        wait_for(lambda: other.poll() is not None or len(network.requests) > 10)
        launch(text)
    assert other.returncode == 0
    assert Counter(data["count"] for data in launched(client)) == dict.fromkeys(range(60), 2)
