"""The demo's permit: the example, with a payment to wait for, a legal term and a second version."""

from importlib.resources import files
from typing import Any

import yaml

from marina.analysis.configuring import make_variant, read_choices
from marina.core.notations.files import read_model
from marina.schemas.fields import Data

SECOND_VERSION = "2.0"


def _first() -> dict[str, Any]:
    model: dict[str, Any] = yaml.safe_load((files("marina_examples") / "permit.yaml").read_bytes())
    model |= {"due": "$term", "remind": "1 week", "suspension_stops_clock": True}
    model["variables"]["term"] = {"type": "text", "initial": "P56D", "label": "Legal term"}
    tasks = model["tasks"]
    tasks["Payment"] = {"receive": "payment", "writes": ["paid"], "configurable": True}
    tasks["Assess"] |= {"due": "5 working days", "remind": "1 day", "escalate_to": "Coordinator"}
    return model


def first_version() -> bytes:
    """The reference model, which each town configures."""
    return yaml.safe_dump(_first(), sort_keys=False).encode()


def second_version(choices: Data) -> bytes:
    """A town's permit after a change in the law: each permit that is issued is published."""
    model = _first()
    model["tasks"]["Issue"]["next"] = "Publish"
    model["tasks"]["Archive"]["next"] = "end"
    model["tasks"]["Publish"] = {
        "name": "Publish permit",
        "role": "Front office",
        "reads": ["site", "summary"],
        "next": "Archive",
    }
    document = read_model(yaml.safe_dump(model, sort_keys=False)).yawl
    return make_variant(document, read_choices(choices), SECOND_VERSION).document.encode()
