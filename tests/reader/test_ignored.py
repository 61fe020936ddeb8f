"""Nothing in a file is ignored in silence."""

import pytest

from marina.core import commands
from marina.core.reader import check_specifications, read_stored
from marina.core.refusals import Refusal
from testbed.models import model, net, offer, task, var
from tests.kernel.driver import Driver

SECONDARY = "<secondary><nonHumanResource>Van</nonHumanResource></secondary></resourcing>"
BLOCKED = '<configuration><join><port value="blocked"/></join></configuration>'


def with_task(**options):
    return model(net("Net", "start > A > B, C > end", task("A", **options)))


def with_offer(**options):
    return with_task(resourcing=offer("Clerk", **options))


def before(place, xml):
    return with_task().replace(place, xml + place, 1)


NAMED = {
    "cost() stops": with_task(when={"B": "cost() > 50"}),
    "custom form": with_task(xml="<customForm>http://forms.example/a</customForm>"),
    "secondary": with_task(resourcing=offer("Clerk").replace("</resourcing>", SECONDARY)),
    "Blocked and hidden": with_task(xml=BLOCKED),
    "fonts": with_task(attributes={"font-color": "red"}),
    "allocate by CheapestResource": with_offer(allocator="CheapestResource"),
    "apply OwnFilter": with_offer(filters={"OwnFilter": {}}),
    "the parameter Group": with_offer(filters={"OrgFilter": {"Group": "North"}}),
    "without a value": with_offer(filters={"CapabilityFilter": {"Capability": " "}}),
    'from "Gone"': with_offer(constraints={"SeparationOfDuties": {"familiarTask": "Gone"}}),
    'task "Gone"': with_offer(familiar="Gone"),
    "log predicate": before(
        "<externalInteraction>", "<logPredicate><start>${expression:1}</start></logPredicate>"
    ),
    "<validUntil>": before("</metaData>", "<validUntil>2020-01-01</validUntil>"),
    "<importedNet>": before("</specification>", "<importedNet>other.yawl</importedNet>"),
}


@pytest.mark.parametrize("words", NAMED)
def test_what_is_not_carried_out_is_named_with_its_place(words):
    (warning,) = check_specifications(NAMED[words])[0].warnings
    assert words in warning and warning.endswith(('See "A".', 'See "Net".'))


@pytest.mark.parametrize(
    ("options", "initial"),
    [
        ({"starting": {"key": "<key>Bearer ${{secret:x}}</key>"}, "inputs": {"key": "string"}}, ""),
        ({"starting": {"key": "<key>{'${secret:x}'}</key>"}, "inputs": {"key": "string"}}, ""),
        ({"completed": {"token": "<token>{'${secret:x}'}</token>"}}, ""),
        ({}, "${secret:x}"),
    ],
)
def test_a_secret_that_would_stay_text_is_named(options, initial):
    token = {"token": var("string", initial=initial)}
    text = model(net("Net", "start > A > end", task("A", **options), locals=token))
    (warning,) = check_specifications(text)[0].warnings
    assert "stays text" in warning and warning.endswith('"Net".' if initial else '"A".')


def test_yawls_own_class_names_and_lists_of_ids_are_understood():
    name = "org.yawlfoundation.yawl.resourcing.filters.OrgFilter"
    resourcing = offer("RO-1, RO-2", "Parks, Roads", filters={name: {"Position": "Head"}})
    (spec,) = check_specifications(with_task(resourcing=resourcing))
    assert spec.warnings == ()
    assert spec.root.tasks["A"].resourcing.roles == ("RO-1", "RO-2", "Parks, Roads")


def test_a_data_gateway_is_refused_and_one_that_was_stored_opens_but_launches_nothing():
    text = before("</decomposition>", "<externalDataGateway>Registry</externalDataGateway>")
    with pytest.raises(Refusal, match='<externalDataGateway> "Registry"'):
        check_specifications(text)
    (stored,) = read_stored(text)
    assert "no case can be launched" in stored.warnings[0]
    with pytest.raises(Refusal, match='the gateway "Registry"'):
        Driver(stored).do(commands.Launch())
