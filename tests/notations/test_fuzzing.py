"""Damaged text is read or refused, and nothing else is raised. Nor by converting damaged XML."""

import contextlib
import copy
import random

import pytest
import yaml
from lxml import etree

from marina.core.notations.files import as_text, read_model
from marina.core.notations.text import keys
from marina.core.refusals import Refusal
from testbed.corpus import ROOT
from tests.fuzzing.mutations import ODD_TEXTS, damage_xml, damaged_text
from tests.rest.api import THOROUGH

TEXTS = [path.read_text() for path in sorted((ROOT / "examples").glob("*.yaml"))]
TREES = [yaml.load(text, yaml.CBaseLoader) for text in TEXTS]
FILES = [path.read_bytes() for path in sorted((ROOT / "examples").glob("*.yawl"))]
KEYS = [*keys.TASK, *keys.MODEL, *keys.PARAMETER, *keys.CONDITION, *keys.INSTANCES]
ROUNDS = 5000 if THOROUGH else 250


def places(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if not isinstance(tree[key], str):
            yield from places(tree[key])


def damaged_tree(chance):
    tree = copy.deepcopy(chance.choice(TREES))
    found = list(places(tree))
    for _ in range(chance.randint(1, 2)):
        (owner, key), (other, other_key) = chance.choice(found), chance.choice(found)
        value = chance.choice([other[other_key], str(other_key), chance.choice(ODD_TEXTS), [], {}])
        if isinstance(value, str) and chance.random() < 0.3:
            value = damaged_text(value or "x", chance)
        if isinstance(owner, dict) and chance.random() < 0.6:
            key = chance.choice(KEYS)
        owner[key] = copy.deepcopy(value)
    return yaml.safe_dump(tree, sort_keys=False)


def damaged_characters(chance):
    return damaged_text(chance.choice(TEXTS), chance)


def damaged_file(chance):
    root = etree.fromstring(chance.choice(FILES))
    damage_xml(root[0], chance)
    return etree.tostring(root)


@pytest.mark.parametrize("damaged", [damaged_tree, damaged_characters, damaged_file])
def test_only_refusals_are_raised(damaged):
    for seed in range(ROUNDS):
        with contextlib.suppress(Refusal):
            as_text(read_model(read_model(damaged(random.Random(seed))).yawl))
