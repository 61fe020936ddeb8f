import asyncio
import json

import pytest
from msgspec.structs import replace

from marina.core.reader import read_specifications
from marina.offline.bundle import Step, Work, read_bundle, write_bundle
from testbed.fleet import eventually
from testbed.models import model, net, offer, task, var
from testbed.town import PortalTenant
from tests.offline.clinic import CLINIC, api_of, check_out, laptop_with, schedule_visit

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "visit.offline"


async def visited(town, file, tasks=5, **wishes):
    await town.upload(CLINIC)
    api, number = api_of(town), await schedule_visit(town)
    checkout = await check_out(api, f"{number}:Look_up_client", file, **wishes)
    async with laptop_with(file, town) as laptop:
        await laptop.visit(tasks)
    return api, f"/cases/{number}", checkout


async def open_tasks(api, case):
    return sorted(item["task"] for item in (await api.get(case))["items"])


async def test_returns_that_race_take_effect_once(any_town, file):
    api, case, checkout = await visited(any_town, file)
    await asyncio.gather(*(api.post("/returns", file.read_bytes()) for _ in range(3)))
    history = await api.all(f"{case}/history")
    again = await api.post("/returns", file.read_bytes())
    assert (again["repeated"], again["finished"], again["steps"]) == (True, True, 5)
    assert json.dumps(history, default=str).count("Done offline") == 5
    assert await open_tasks(api, case) == ["Review"]
    data = (await api.get(case))["data"]
    assert (str(data["weight"]), data["observations"]) == ("61.5", "Cough <mild> & fever")
    assert [one["refusal"] for one in (await api.get(checkout))["returns"]] == [None]
    assert [one["state"] for one in await api.all("/checkouts", limit=1)] == ["returned"]
    await api.post(f"{checkout}/revoke", status=409)


async def test_the_file_holds_only_what_the_partition_needs(town, file):
    tasks = task("A", reads="needed"), task("Late", reads="salary", resourcing=offer("Boss"))
    inputs = {"needed": "string", "salary": "string"}
    await town.upload(model(net("N", "start > A > B > Late > end", *tasks, inputs=inputs)))
    number = await town.launch("<N><needed>yes please</needed><salary>a fortune</salary></N>")
    await check_out(api_of(town), f"{number}:A", file, exit="B")
    [excerpt] = read_specifications(read_bundle(file.read_bytes()).checkout.model)
    assert (list(excerpt.root.tasks), list(excerpt.root.variables)) == (["A", "B"], ["needed"])
    assert "yes please" in file.read_text()
    assert not [word for word in ("salary", "fortune", "Late", "Boss") if word in file.read_text()]


async def test_a_tampered_foreign_or_truncated_file_is_refused(town, file):
    api, case, checkout = await visited(town, file)
    good, before = file.read_bytes(), await api.get(case)
    bundle = read_bundle(good)
    steps, package = bundle.work.steps, bundle.checkout

    def with_steps(*others):
        return write_bundle(replace(bundle, work=Work(list(others))))

    heavy = replace(steps[1], fields=steps[1].fields | {"data/weight": "heavy"})
    longer = replace(package, expires_at=package.expires_at + 1)
    for complaint, bad in [
        ("cut off", good[:-1]),
        ("cut off", good[: len(good) // 2]),
        ("not a file of offline work", b""),
        ("not a file of offline work", CLINIC),
        ("not a file of offline work", b"[" * 100_000),
        ("not of version 1", good.replace(b'"version":1', b'"version":2')),
        ("changed or damaged", good.replace(b"S-17", b"S-18")),
        ("not what was checked out", write_bundle(replace(bundle, checkout=longer))),
        ("Step 1 of this file is not possible", with_steps(*steps[1:])),
        ("Step 2 of this file is not possible. Weight", with_steps(steps[0], heavy)),
        ("Step 6 of this file is not possible", with_steps(*steps, Step(":Review", 1, {}))),
        ("No work has been done", with_steps()),
    ]:
        assert complaint in (await api.post("/returns", bad, 422))["detail"]
    other = await PortalTenant.found(town.fleet)
    assert "not checked out here" in (await api_of(other).post("/returns", good, 422))["detail"]
    await other.close()
    assert (await api.get(case), (await api.get(checkout))["state"]) == (before, "out")
    relaid = json.dumps(json.loads(good), indent=2, sort_keys=True).replace("\n", "\r\n")
    assert (await api.post("/returns", relaid.encode("utf-8-sig")))["finished"]


@pytest.mark.parametrize("fate", ["cancelled", "revoked", "expired", "already been returned"])
async def test_work_that_comes_too_late_is_kept_to_read(town, file, fate):
    api, case, checkout = await visited(town, file, 0, hours=0.0003 if fate == "expired" else 1)
    late = file.with_name("late.offline")
    late.write_bytes(file.read_bytes())
    async with laptop_with(late, town) as laptop:
        await laptop.visit(2, observations="Too late")
    if fate == "cancelled":
        await api.post(f"{case}/cancel")
    elif fate == "revoked":
        await api.post(f"{checkout}/revoke")
    elif fate == "expired":

        async def is_released():
            return not (await town.case(int(case[7:]))).reservations

        await eventually(is_released)
    else:
        async with laptop_with(file, town) as laptop:
            await laptop.visit(1)
        await api.post("/returns", file.read_bytes())
    before = await api.get(case)
    assert fate in (await api.post("/returns", late.read_bytes(), 409))["detail"]
    assert await api.get(case) == before
    kept = (await api.get(checkout))["returns"][-1]
    assert kept["entered"][1]["data"]["observations"] == "Too late"
    admin = await town.admin()
    await admin.get("/offline")
    await admin.post("/offline", files={"file": late.read_bytes()})
    assert fate in admin.text and "Too late" in admin.text


async def test_a_suspended_case_takes_the_work_after_it_is_resumed(town, file):
    api, case, checkout = await visited(town, file)
    await api.post(f"{case}/suspend")
    assert "suspended" in (await api.post("/returns", file.read_bytes(), 409))["detail"]
    await api.post(f"{case}/resume")
    await api.post("/returns", file.read_bytes())
    assert [one["refusal"] for one in (await api.get(checkout))["returns"]] == [None]


async def test_no_step_takes_effect_if_a_later_one_cannot(town, file):
    choosing = task("A", when={"B": "/N/way = 'b'"})
    flows = "start > A > B, C > D > end"
    await town.upload(model(net("N", flows, choosing, locals={"way": "string=b"})))
    api, number = api_of(town), await town.launch()
    await check_out(api, f"{number}:A", file)
    async with laptop_with(file, town) as laptop:
        await laptop.complete("A")
        await laptop.complete("B")
    await api.call("PATCH", f"/cases/{number}/data", {"data": {"way": "c"}})
    before = await api.get(f"/cases/{number}")
    await api.post("/returns", file.read_bytes(), 409)
    assert await api.get(f"/cases/{number}") == before


async def test_what_is_left_is_offered_again_with_its_draft_and_can_go_out_again(town, file):
    doctor = await town.hire("doctor1", "Doctor")
    api, case, _ = await visited(town, file, 2, person="doctor1")
    assert await doctor.offered() == await doctor.held() == []
    async with laptop_with(file, town) as laptop:
        await laptop.open("Stored plasma")
        await laptop.press("Save draft", {"data/sample": "S-1"})
    assert not (await api.post("/returns", file.read_bytes()))["finished"]
    await town.settled()
    assert len(await doctor.offered()) == 2
    await check_out(api, f"{case[7:]}:Store_plasma", file, person="doctor1")
    async with laptop_with(file, town) as laptop:
        for name in ("Stored plasma", "Plasma HIV", "Prescribe"):
            await laptop.complete(name, {"data/viral_load": "1", "data/prescription": "Rest"})
    await api.post("/returns", file.read_bytes())
    assert (await api.get(case))["data"]["sample"] == "S-1"


async def test_only_one_who_may_do_every_task_takes_them_and_counts_as_having_done_them(town, file):
    apart = offer("Nurse", constraints={"SeparationOfDuties": {"familiarTask": "B"}})
    tasks = (
        task("A", resourcing=offer("Nurse", "Doctor")),
        task("B", resourcing=offer("Doctor")),
        task("C", resourcing=apart),
    )
    await town.upload(model(net("N", "start > A > B > C > end", *tasks)))
    nurse, doctor = (
        await town.hire("nurse1", "Nurse"),
        await town.hire("doctor1", "Doctor", "Nurse"),
    )
    api, number = api_of(town), await town.launch()
    [item] = await nurse.offered()
    await nurse.post(item.replace("/work", "/offline/new"), hours="24")
    assert '"B" is not offered to nurse1' in nurse.text
    await doctor.get(item)
    await doctor.press("Start")
    await doctor.get(doctor.path.replace("/work", "/offline/new"))
    await doctor.press("Check out")
    page = doctor.path
    file.write_bytes((await doctor.http.get(f"{page}/file")).content)
    await api.post(f"/items/{number}.1:A/complete", {"data": {}}, 409)
    assert "already" in (await api.post(f"/items/{number}.1:A/checkout", {}, 409))["detail"]
    assert await nurse.get(page) == await nurse.get(f"{page}/file") == 404
    async with laptop_with(file, town) as laptop:
        await laptop.complete("A")
        await laptop.complete("B")
    assert await nurse.post("/offline", files={"file": file.read_bytes()}) == 422
    await doctor.post("/offline", files={"file": file.read_bytes()})
    await town.settled()
    assert (len(await nurse.offered()), len(await doctor.offered())) == (1, 0)


async def test_attachments_travel_both_ways(any_town, file):
    town, documents = any_town, {"plan": var("YDocumentType"), "photo": var("YDocumentType")}
    tasks = task("Draw", writes="plan"), task("A", reads="plan"), task("B", writes="photo")
    await town.upload(model(net("N", "start > Draw > A > B > Z > end", *tasks, locals=documents)))
    api, number, admin = api_of(town), await town.launch(), await town.admin()
    await admin.post(f"{(await admin.unassigned())[0]}/start")
    await admin.press("Complete", files={"data/plan": ("plan.pdf", b"the plan")})
    await check_out(api, f"{number}:A", file, exit="B")
    async with laptop_with(file, town) as laptop:
        await laptop.open("A")
        [link] = laptop.page.xpath("//a[@download]/@href")
        assert (await laptop.http.get(link.removeprefix("/secret"))).content == b"the plan"
        await laptop.complete("A")
        await laptop.open("B")
        await laptop.press("Complete", files={"data/photo": ("huge.jpg", bytes(7 << 20))})
        assert 'no room for "huge.jpg"' in laptop.text
        await laptop.complete("B", files={"data/photo": ("site.jpg", b"\xff\x00 a photo")})
    await api.post("/returns", file.read_bytes())
    photo = (await api.get(f"/cases/{number}"))["data"]["photo"]
    assert (await api.send("GET", f"/attachments/{photo['id']}")).content == b"\xff\x00 a photo"


async def test_the_runner_answers_only_its_own_pages_and_overwrites_no_other_work(town, file):
    await visited(town, file, 0)
    async with laptop_with(file, town) as laptop, laptop_with(file, town) as second:
        await laptop.open("Look up")
        form = laptop.url + laptop.path
        assert (await laptop.http.get(form.replace("/secret", ""))).status_code == 404
        assert (await laptop.http.get(form, headers={"host": "other.invalid"})).status_code == 400
        assert (await laptop.http.post(form, data={"do": "submit"})).status_code == 403
        assert read_bundle(file.read_bytes()).work == Work()
        await laptop.visit(2)
        await second.open("Look up")
        await second.press("Complete")
        assert "Is it open twice?" in second.text
    assert len(read_bundle(file.read_bytes()).work.steps) == 2
