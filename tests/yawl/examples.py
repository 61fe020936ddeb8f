"""Small specifications that several of these tests use."""

from testbed.models import instances, list_type, model, net, task

ORDER = model(
    net(
        "Order",
        "start > Check > Ship > end",
        task("Check", reads="note cost", writes="note"),
        inputs={"note": "string", "cost": "long"},
        outputs={"note": "string"},
    )
)
ORDER_DATA = "<Order><note>rush</note><cost>12</cost></Order>"
CHECKED = "<Check><note>fine</note></Check>"

VOTES = model(
    net(
        "Votes",
        "start > Vote > end",
        task("Vote", instances=instances("voters", into="votes", dynamic=True)),
        inputs={"voters": "List"},
        outputs={"votes": "List"},
    ),
    schema=list_type(),
)
VOTERS = "<voters><item>a</item><item>b</item></voters>"

REVIEWS = model(
    net(
        "Reviews",
        "start > Review > end",
        task("Review", subnet="One", instances=instances("voters", into="votes", dynamic=True)),
        inputs={"voters": "List"},
        outputs={"votes": "List"},
    ),
    net(
        "One",
        "start > Read > end",
        task("Read", reads="item", writes="item"),
        inputs={"item": "string"},
        outputs={"item": "string"},
    ),
    schema=list_type(),
)
