from lxml import etree

from marina.store import process_logs
from marina_router.services import xes
from marina_router.services.case_logs import case_logs
from marina_router.yawl.log_markup import key_of, split_key
from testbed.models import instances, list_type, model, net, task
from tests.yawl.calling import failed, named, shares_a_fleet, tree
from tests.yawl.examples import CHECKED, ORDER, ORDER_DATA, REVIEWS, VOTERS


async def log(caller, action, **fields):
    return tree(await caller.do(action, "logGateway", **fields))


async def exported(caller, *choice, **options):
    router = caller.fleet.router
    tenant = await router.tenant(caller.tenant.name)
    return [chunk async for chunk in xes.export(tenant, *choice, **options)]


def traces(chunks):
    def value(element, key):
        return element.find(f"*[@key='{key}']").get("value")

    return {
        value(trace, "concept:name"): [
            f"{value(event, 'concept:name')} {value(event, 'lifecycle:transition')}"
            for event in trace.iter("event")
        ]
        for trace in etree.fromstring(b"".join(chunks)).iter("trace")
    }


def test_a_key_spells_out_its_place():
    for place in ((1, 0), (10, 10), (7, 123456), (10**15 - 1, 99)):
        assert split_key(key_of(*place)) == place


@shares_a_fleet
async def test_xes_has_one_trace_per_case_and_one_completion_per_item(caller):
    specification = await caller.upload(ORDER)
    for _ in range(2):
        await caller.launch(specification, ORDER_DATA)
    await caller.finish("1:Check", CHECKED)
    await caller.check_out("2:Check")
    await caller.do("cancelCase", caseID="2")
    assert traces(await exported(caller)) == {
        "1": ["Check schedule", "Check start", "Check complete", "Ship schedule"],
        "2": ["Check schedule", "Check start", "Check pi_abort"],
    }
    only = b"".join(await exported(caller, number=1)).decode()
    assert only.count("<trace>") == 1
    for attribute in ('<int key="cost" value="12"/>', '<string key="org:resource" value="admin"/>'):
        assert attribute in only
    assert b"rush" not in b"".join(await exported(caller, with_data=False))


@shares_a_fleet
async def test_xes_streams_many_cases_in_pieces(caller):
    specification = await caller.upload(ORDER)
    for _ in range(52):
        await caller.launch(specification, ORDER_DATA.replace("rush", "x" * 5000))
    for case in range(1, 30):
        await caller.check_out(f"{case}:Check")
    chunks = await exported(caller)
    assert len(chunks) > 2
    assert list(traces(chunks)) == [str(number) for number in range(1, 53)]


@shares_a_fleet
async def test_subnets_nest_in_the_complete_log_and_keys_lead_to_their_things(caller):
    await caller.start(REVIEWS, f"<Reviews>{VOTERS}</Reviews>")
    before = (await log(caller, "getCaseEvents", caseid="1")).xpath("//event/@key")
    await caller.finish("1.2:Read", "<Read><item>good</item></Read>")
    after = (await log(caller, "getCaseEvents", caseid="1")).xpath("//event/@key")
    assert after[: len(before)] == before
    complete = await log(caller, "getCompleteCaseLog", caseid="1")
    (subnet,) = complete.xpath("//taskinstance[caseid='1.2']/netinstance")
    assert subnet.xpath("event/descriptor/text()") == ["NetStart", "NetComplete"]
    (key,) = subnet.xpath(".//event[dataitem/descriptor='OutputVarAssignment']/@key")
    assert (await log(caller, "getDataForEvent", key=key)).findtext(".//value") == "good"
    nets = await log(caller, "getNetInstancesOfSpecification", uri="Reviews")
    assert nets.xpath("//caseid/text()") == ["1", "1.1", "1.2"]
    events = await log(caller, "getEventsForTaskInstance", itemid="1.1:Read")
    assert events.xpath("//descriptor/text()") == ["Enabled"]


@shares_a_fleet
async def test_a_parent_completes_when_its_threshold_is_reached(caller):
    vote = task("Vote", instances=instances("voters", threshold=1))
    root = net("Votes", "start > Vote > end", vote, inputs={"voters": "List"})
    await caller.start(model(root, schema=list_type()), f"<Votes>{VOTERS}</Votes>")
    await caller.finish("1:Vote")
    complete = await log(caller, "getCompleteCaseLog", caseid="1")
    ends = {
        one.findtext("caseid"): one.xpath("event/descriptor/text()")[-1]
        for one in complete.iter("taskinstance")
    }
    assert ends == {"1": "Complete", "1.1": "Complete", "1.2": "Cancelled"}


@shares_a_fleet
async def test_the_log_of_a_specification_outlasts_its_unloading(caller):
    for case in "12":
        await caller.start(ORDER, ORDER_DATA)
        await caller.do("cancelCase", caseID=case)
        await caller.do("unload", "ia", **named("Order"))
    order = {"identifier": "UID_Order", "version": "0.1", "uri": "Order"}
    assert (await log(caller, "getSpecificationCaseIDs", **order)).xpath("//case/text()") == [
        "1",
        "2",
    ]
    figures = await log(caller, "getSpecificationStatistics", **order)
    assert [figure.text for figure in figures[0][:4]] == ["2", "0", "2", "N/A"]
    earlier = await log(caller, "getSpecificationStatistics", to="1000", **order)
    assert earlier.findtext(".//started") == "0"
    assert failed(await caller.call("logGateway", "getSpecificationXESLog", uri="Other"))


@shares_a_fleet
async def test_lists_of_starts_cover_launched_and_imported_cases(caller):
    await caller.start(ORDER, ORDER_DATA)
    exported = await caller.do("exportCaseState", caseID="1")
    await caller.finish("1:Check", CHECKED)
    await caller.do("importCases", xml=exported.replace('"1"', '"2"').replace("<id>1:", "<id>2:"))
    roots = [
        (await log(caller, "getCaseEvents", caseid=case)).find(".//event").get("key")
        for case in "12"
    ]
    started = await log(caller, "getAllCasesStartedByService", name="admin")
    assert started.xpath("//event/@key") == roots
    nets = await log(caller, "getNetInstancesOfSpecification", uri="Order")
    assert nets.xpath("//caseid/text()") == ["1", "2"]
    summary = tree(await caller.do("getCaseInstanceSummary"))
    assert ["rush" in one.text for one in summary.iter("caseparams") if one.text] == [True]


@shares_a_fleet
async def test_large_histories_are_read_a_few_at_a_time(caller, monkeypatch):
    monkeypatch.setattr(process_logs, "BYTES_PER_READ", 25_000)
    specification = await caller.upload(ORDER)
    for _ in range(5):
        await caller.launch(specification, ORDER_DATA.replace("rush", "x" * 10_000))
    wanted = (caller.tenant.id, process_logs.CaseSelection(), 0, 50)
    assert len(await caller.fleet.database.read(process_logs.read_logged_cases, *wanted)) == 2
    assert list(traces(await exported(caller))) == list("12345")


async def logged_data(caller, descriptor):
    router = caller.fleet.router
    tenant = await router.tenant(caller.tenant.name)
    (case,) = [one async for one in case_logs(tenant, [process_logs.CaseSelection(number=1)])]
    data = (datum for entry in case.entries for datum in entry.data)
    return {one.name: one.value for one in data if one.descriptor == descriptor}


@shares_a_fleet
async def test_what_a_service_sends_with_a_launch_or_a_check_out_is_logged(caller):
    item = "<name>desk</name><value>R &amp; D</value><descriptor>launched</descriptor>"
    sent = f"<logdataitemlist><logdataitem>{item}</logdataitem></logdataitemlist>"
    await caller.launch(await caller.upload(ORDER), ORDER_DATA, logData=sent)
    await caller.do("checkout", workItemID="1:Check", logPredicate="Ada took ${task:id}")
    assert await logged_data(caller, "launched") == {"desk": "R & D"}
    assert await logged_data(caller, "Predicate") == {"Executing": "Ada took Check"}


@shares_a_fleet
async def test_the_models_log_predicates_are_filled_in(caller):
    def logged(start, completion):
        texts = f"<start>{start}</start><completion>{completion}</completion>"
        return f"<logPredicate>{texts}</logPredicate>"

    check = task("A", writes="ok", attributes={"desk": "7"})
    text = model(net("Logged", "start > A > end", check, locals={"ok": "boolean"}))
    for place, predicate in {
        "<processControlElements>": logged("Began ${decomp:name}", "Ended ${nothing}"),
        "<externalInteraction>": logged("${item:id} at ${item:attribute:desk}", "${item:status}"),
        "</outputParam>": logged("", "${parameter:name} is a ${parameter:datatype}"),
    }.items():
        text = text.replace(place, predicate + place)
    await caller.launch(await caller.upload(text))
    await caller.finish("1:A", "<A><ok>true</ok></A>")
    assert await logged_data(caller, "Predicate") == {
        "OnLaunch": "Began Logged",
        "Executing": "1.1:A at 7",
        "Complete": "Complete",
        "CompletionPredicate#ok": "ok is a boolean",
        "OnCompletion": "Ended n/a",
    }
