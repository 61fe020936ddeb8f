"""The kinds of fault that YAWL's users have reported, each ruled out through the interfaces."""

from sqlalchemy import insert, select, update

from marina.core.kernel import load_case
from marina.store.tables import cases
from marina_engine import loading
from testbed.fleet import eventually
from testbed.models import model, net, task, timer, var
from tests.yawl.calling import failed, id_of, shares_a_fleet, tree
from tests.yawl.examples import ORDER, ORDER_DATA, REVIEWS, VOTERS, VOTES

pytestmark = shares_a_fleet


async def test_results_of_finished_instances_survive_a_restart(caller, worklist):
    await caller.start(VOTES, f"<Votes>{VOTERS}</Votes>")
    await caller.finish("1:Vote", "<Vote><item>yes</item></Vote>")
    await caller.fleet.restart()
    await caller.finish("1.2:Vote", "<Vote><item>no</item></Vote>")
    votes = (await worklist.hears("CaseCompleted 1"))["casedata"]
    assert "<votes><item>yes</item><item>no</item></votes>" in votes


async def test_automated_tasks_and_handles_go_on_after_a_restart(caller, service):
    await caller.register(service.url, "robot")
    robot = task("Run", service=service.url, automated=True)
    specification = await caller.upload(model(net("Batch", "start > Run > end", robot)))
    await caller.launch(specification)
    running = await caller.check_out("1:Run")
    await service.hears("Executing 1.1:Run")
    service.status = 503
    await caller.launch(specification)
    await caller.fleet.restart()
    service.status = 200
    await caller.do("checkin", workItemID=running)
    await service.hears("CaseCompleted 1")
    await service.hears("ItemEnabled 2:Run")


async def test_a_handle_survives_a_restart(caller):
    await caller.fleet.restart()
    assert await caller.call("ib", "checkConnection") == "<success/>"


async def test_a_damaged_case_stops_no_other(caller):
    specification = await caller.upload(ORDER)
    for _ in range(4):
        await caller.launch(specification, ORDER_DATA)
    damage = update(cases).where(cases.c.tenant_id == caller.tenant.id, cases.c.number == 2)
    await caller.fleet.stop()
    await caller.fleet.database.write(lambda c: c.execute(damage.values(head=b"\xc1 torn")))
    await caller.fleet.start()
    assert "damaged" in await caller.call("ib", "checkout", workItemID="2:Check")
    for case in "134":
        assert await caller.check_out(f"{case}:Check") == f"{case}.1:Check"


async def test_an_item_can_be_checked_out_from_within_its_announcement(caller, worklist):
    replies = []

    async def check_out(form):
        if form["action"] == "announceItemEnabled":
            item = id_of(tree(form["workItem"])[0])
            replies.append(await caller.call("ib", "checkout", workItemID=item))

    worklist.react = check_out
    specification = await caller.upload(ORDER)
    for _ in range(20):
        await caller.launch(specification, ORDER_DATA)
    await eventually(lambda: len(replies) == 20)
    assert not any(map(failed, replies))


async def test_items_on_other_branches_leave_worklists_when_the_net_ends(caller, worklist):
    await caller.start(model("start > Split > Quick, Waiting, Started > end"))
    await caller.finish("1:Split")
    started = await caller.check_out("1:Started")
    await caller.finish("1:Quick")
    await worklist.hears("CaseCompleted 1")
    assert {"ItemCancelled 1:Waiting", f"ItemCancelled {started}"} <= set(worklist.heard)
    assert await caller.do("getLiveItems") == ""


async def test_a_timer_of_an_earlier_round_does_not_fire_in_the_next(caller, worklist):
    wait = task("Wait", timer=timer(variable="due"), writes="due", when={"Again": "true()"})
    root = net(
        "Loop", "start > Wait > Again, end; Again > Wait", wait, inputs={"due": "YTimerType"}
    )
    looping = await caller.upload(model(root))
    due = "<due><trigger>OnEnabled</trigger><expiry>PT{}S</expiry></due>"
    for seconds in (0.5, 4, 32):  # until the first round is over before its timer is
        first_round = f"<Loop>{due.format(seconds)}</Loop>"
        case = await caller.launch(looping, first_round)
        await caller.call("ib", "checkout", workItemID=f"{case}:Wait")
        later = {"workItemID": f"{case}.1:Wait", "data": f"<Wait>{due.format(3600)}</Wait>"}
        if not failed(await caller.call("ib", "checkin", **later)):
            break
    await caller.finish(f"{case}:Again")
    clock = await caller.launch(looping, first_round)
    await eventually(lambda: f"TimerExpiry {clock}:Wait" in worklist.heard, 60)
    assert await caller.items(case) == {f"{case}:Wait": "Enabled"}
    assert f"TimerExpiry {case}:Wait" not in worklist.heard


async def test_a_timeout_passes_a_task_with_output_only_variables(caller, worklist):
    ask = task("Ask", writes="answer", timer=timer("PT0.1S"))
    await caller.start(
        model(net("Poll", "start > Ask > Next > end", ask, locals={"answer": "long"}))
    )
    await worklist.hears("ItemEnabled 1:Next")
    assert await caller.items("1") == {"1:Next": "Enabled"}


async def test_markup_in_names_documentation_and_attributes_stays_text(caller, worklist):
    odd = "R&D <b> \"x\" 'y' ]]> 100% a+b=c;"
    field = var(attributes={"label": odd})
    described = task("Work", name=odd, documentation=odd, attributes={"title": odd}, reads="note")
    root = net("Odd", "start > Work > end", described, inputs={"note": field})
    specification = await caller.upload(model(root, uri='R&D"<1>', identifier="UID_odd"))
    await caller.launch(specification, "<Odd><note>a &amp; b</note></Odd>")
    announced = tree((await worklist.hears("ItemEnabled 1:Work"))["workItem"])[0]
    assert [announced.findtext("taskname"), announced.findtext("documentation")] == [odd, odd]
    assert announced.get("title") == odd
    information = tree(await caller.do("taskInformation", taskID="Work", **specification))
    assert information.xpath("//inputParam/@label | //attributes/title/text()") == [odd, odd]
    await caller.check_out("1:Work")
    for action in (
        "getAllRunningCases",
        "getCaseInstanceSummary",
        "getCaseState",
        "exportCaseState",
    ):
        assert "R&amp;D" in await caller.do(action, caseID="1")
    await caller.do("createAccount", "ia", userID=odd, password=odd, doco=odd)
    assert (
        tree(await caller.do("getClientAccount", "ia", userID=odd)).xpath("*/*/text()") == [odd] * 3
    )
    assert odd in tree(await caller.call("ib", "checkout", workItemID=odd)).findtext(".//reason")


async def test_names_beyond_ascii_work_throughout(caller, worklist):
    check = task("Prüfung_審査", reads="größe", writes="größe")
    variables = {"größe": "string"}
    root = net(
        "Überblick", "start > Prüfung_審査 > end", check, inputs=variables, outputs=variables
    )
    await caller.start(model(root), "<Überblick><größe>é</größe></Überblick>")
    await worklist.hears("ItemEnabled 1:Prüfung_審査")
    await caller.finish("1:Prüfung_審査", "<Prüfung_審査><größe>大 🙂</größe></Prüfung_審査>")
    assert "<größe>大 🙂</größe>" in (await worklist.hears("CaseCompleted 1"))["casedata"]


async def test_an_engine_starts_without_loading_its_open_cases(caller, monkeypatch):
    await caller.start(ORDER, ORDER_DATA)
    await caller.fleet.stop()

    def multiply(connection):
        row = connection.execute(select(cases).where(cases.c.tenant_id == caller.tenant.id)).one()
        copies = [row._asdict() | {"number": n, "local_id": 10**9 + n} for n in range(2, 7001)]
        connection.execute(insert(cases), copies)

    await caller.fleet.database.write(multiply)
    loaded = []
    monkeypatch.setattr(loading, "load_case", lambda parts: loaded.append(1) or load_case(parts))
    await caller.fleet.start()
    assert await caller.check_out("7000:Check") == "7000.1:Check"
    assert len(loaded) == 1
    assert (await caller.do("getAllRunningCases")).count("<caseID>") == 7000


async def test_a_dynamic_composite_task_can_be_given_another_instance(caller, worklist):
    await caller.start(REVIEWS, f"<Reviews>{VOTERS}</Reviews>")
    await caller.do("checkAddInstanceEligible", workItemID="1:Review")
    await caller.do(
        "createInstance", workItemID="1:Review", paramValueForMICreation="<item>c</item>"
    )
    assert tree(await caller.do("getCaseData", caseID="1.3")).findtext("One/item") == "c"
    for number, vote in enumerate("xyz", 1):
        await caller.finish(f"1.{number}:Read", f"<Read><item>{vote}</item></Read>")
    votes = tree((await worklist.hears("CaseCompleted 1"))["casedata"].partition("?>")[2])
    assert votes.xpath("//votes/item/text()") == ["x", "y", "z"]
