"""The two municipalities, and what their citizens and staff write. None of it is real."""

import random
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from marina.schemas.fields import Data


@dataclass(frozen=True, eq=False)
class Town:
    name: str
    title: str
    colour: str
    about: str
    choices: Data  # how it configures the reference permit


TOWNS = (
    Town(
        "northport",
        "Northport",
        "#0b5c8a",
        "a new town, whose permits need no advice on heritage",
        {"Heritage": {"join": {"Check": "blocked"}}},
    ),
    Town(
        "southvale",
        "Southvale",
        "#2f6b3a",
        "an old village, whose permits are free of charge",
        {"Invoice": {"join": {"Register": "hidden"}}, "Payment": {"join": {"Invoice": "hidden"}}},
    ),
)
# No role is shared, so whoever assesses a permit never decides on it.
STAFF = {
    "clerk1": "Front office",
    "clerk2": "Front office",
    "inspector1": "Inspector",
    "manager1": "Manager",
    "coordinator1": "Coordinator",
    "doctor1": "Doctor",
}

_STREETS = ("Mill Lane", "Harbour Road", "Orchard Way", "Church Square", "Canal Street")
_PLANS = (
    ("extension", 48_000, "A garden room at the back, with a green roof"),
    ("new building", 1_250_000, "Twelve flats over a bakery"),
    ("renovation", 86_500, "New windows and a new roof on the old school"),
    ("demolition", 9_800, "Take down a barn that is no longer safe"),
    ("extension", 17_250, "A dormer on the side of the street"),
    ("new building", 420_000, "A detached house with a workshop"),
)
_COMPLAINTS = (
    ("Waste", "The paper bins have not been emptied for three weeks."),
    ("Roads", "The street lights along the cycle path are out."),
    ("Parks", "A fallen tree blocks the gate of the playground."),
    ("Events", "The market starts building up at four in the morning."),
)


def request(specification: str, town: Town, chance: random.Random) -> Data:
    number = chance.randrange(100, 1000)
    if specification == "complaint":
        return {"citizen": f"Citizen {number}", "complaint": chance.choice(_COMPLAINTS)[1]}
    if specification == "clinic":
        return {"client": f"Client {number}", "history": "Stable since the last visit."}
    kind, cost, summary = chance.choice(_PLANS)
    born = date(1950, 1, 1) + timedelta(days=chance.randrange(18_000))
    site = {"street": chance.choice(_STREETS), "number": str(chance.randrange(1, 90))}
    return {
        "applicant": {"name": f"Applicant {number}", "born": born},
        "site": site | {"town": town.title},
        "kind": kind,
        "cost": cost,
        "summary": summary,
    }


def answer(task: str, given: Data, chance: random.Random) -> Data:
    """The output of a task of an example."""
    match task:
        case "Register" if "complaint" in given:
            department = next((d for d, text in _COMPLAINTS if text == given["complaint"]), "Roads")
            asked = ((department, "What went wrong?"), ("Legal", "Is the town liable?"))
            return {"questions": {"inquiry": [{"department": d, "question": q} for d, q in asked]}}
        case "Register":
            return {"drawings": {"name": "drawings.pdf"}}
        case "Check":
            kind = given["kind"]
            return {"fire_risk": kind == "new building", "listed": kind == "renovation"}
        case "Fire_safety":
            return {"fire": _advice(chance, "Two ways out on each floor", "One staircase only")}
        case "Zoning":
            return {"zoning": _advice(chance, "Fits the zoning plan", "Two metres too high")}
        case "Heritage":
            return {"heritage": _advice(chance, "The front is kept", "The gable would be lost")}
        case "Assess":
            advice = [one for one in given.values() if isinstance(one, dict)]
            against = [one["remarks"] for one in advice if not one["positive"]]
            remarks = "; ".join(against) or "All advice is positive"
            return {"proposal": {"positive": not against, "remarks": remarks}}
        case "Invoice":
            return {"fee": round(given["cost"] * Decimal("0.024"), 2)}
        case "Payment":
            return {"paid": True}
        case "Decide":
            proposal = given.get("proposal") or {"positive": True, "remarks": "No objections"}
            return {"granted": proposal["positive"], "reason": proposal["remarks"]}
        case "Issue":
            return {"terms": {"term": ["Begin within a year", "No work on Sundays"]}}
        case "Schedule_visit":
            return {"village": "Upper Ford", "visit_date": date.today() + timedelta(days=2)}
        case "Look_into":
            return {
                "inquiry": given["inquiry"] | {"answer": "A contractor missed it. It is fixed."}
            }
        case "Answer":
            return {"answer": "You are right, and we are sorry. It has been put right."}
    return {}


def _advice(chance: random.Random, in_favour: str, against: str) -> Data:
    positive = chance.random() < 0.8
    return {"positive": positive, "remarks": in_favour if positive else against}
