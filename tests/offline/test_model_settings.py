"""What a model says for the server alone does not keep its work online."""

import pytest

from tests.offline.clinic import api_of

pytestmark = pytest.mark.asyncio(loop_scope="module")

VISIT = """
  Look:
    role: Inspector
    public_status: We are visiting {owner}.
    due: $day
    remind: 1 day
    escalate_to: Lead
    catches: [closed]
    error_variable: error
    error_message_variable: why
    writes: [clean]
  Advise: {role: Inspector, reads: [clean]}
"""
HEAD = """
model: stall
item_title: Stall of {owner}
public_status: Dear {owner}, we have your form.
public_outcome: The fee is {fee}.
due: $day
remind: 1 day
keep_days: 30
unique_reference: true
suspension_stops_clock: true
start_message: application
input: {owner: text, day: date}
"""
OWN = "clean: boolean, error: text, why: text"
IN_THE_ROOT = f"{HEAD}variables: {{fee: decimal = 5, {OWN}}}\ntasks:{VISIT}"
IN_A_SUBNET = f"""{HEAD}variables: {{fee: decimal = 5}}
tasks:
  Visit: {{subnet: Visiting, public_status: "It costs {{fee}}."}}
  Bill: {{role: Clerk}}
subnets:
  Visiting:
    input: {{day: date}}
    variables: {{{OWN}}}
    tasks:{VISIT.replace(chr(10), chr(10) + "    ")}
"""


@pytest.mark.parametrize("text", [IN_THE_ROOT, IN_A_SUBNET], ids=["root", "subnet"])
async def test_work_goes_offline_without_the_variables_that_settings_name(town, text):
    api, inspector = api_of(town), await town.hire("ines", "Inspector")
    assert (await town.api("POST", "/specifications", content=text)).is_success
    data = {"owner": "Zoë <b>", "day": "2099-01-01"}
    case = await api.post("/cases", {"specification": "stall", "data": data})
    await town.settled()
    checkout = await api.post(f"/items/{case['items'][0]['id']}/checkout", {"person": "ines"})
    plan = (await inspector.http.get(f"/phone/checkouts/{checkout['id']}")).json()
    assert [form["title"] for form in plan["forms"]] == ["Look", "Advise"]
    assert plan["about"] == "Stall of Zoë <b>"
