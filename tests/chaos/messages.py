"""A case that a message launches and further messages fill, and a client that sends them."""

from testbed.models import model, net, task
from tests.chaos.records import Verb

INBOX = "Inbox"
_RETRIES = {"retries": "100", "backoff": "0.05"}


def inbox():
    """It takes `count` entries by its reference. Then it sends its log to itself, as `echo`."""
    take = task(
        "Take",
        codelet="Receive",
        attributes={"message": "entry"},
        reads="log",
        outputs={"entry": "string", "log": "string"},
        completed={"log": "<log>{/Take/log/text()},{/Take/entry/text()}</log>"},
        when={"Echo": "count(tokenize(/Inbox/log, ',')) > number(/Inbox/count)"},
        default="Take",
    )
    echo = task(
        "Echo",
        codelet="Send",
        attributes={"message": "echo", **_RETRIES},
        inputs={"echo": "string"},
        starting={"echo": "<echo>{/Inbox/log/text()}</echo>"},
    )
    hear = task("Hear", codelet="Receive", attributes={"message": "echo"}, writes="echo")
    root = net(
        INBOX,
        "start > Take > Take, Echo; Echo > Hear > end",
        *(take, echo, hear),
        inputs={"token": "string", "count": "long"},
        locals={"log": "string=log", "echo": "string"},
    )
    attributes = 'startMessage="opened" uniqueReference="true"'
    return model(root).replace('isRootNet="true"', f'isRootNet="true" {attributes}')


def fill_an_inbox(face):
    """Some entries come before the launch, and must be kept for it."""
    count = face.random.randint(1, 5)
    launch, early = face.begin(Verb.LAUNCH), face.random.randint(0, count)
    for number in range(count + 1):
        if number == early:
            data = {"token": launch.token, "count": count}
            launch.case = face.message(launch, "opened", launch.token, data)["cases"][0]
        else:
            entry = face.begin(Verb.MESSAGE, launch.token)
            face.message(entry, "entry", launch.token, {"entry": entry.token})
