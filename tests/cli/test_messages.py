"""Messages and business errors on the command line, and in a worker."""

from marina import BusinessError, Worker
from testbed.deployment import wait_for

ORDER = """
model: order
start_message: ordered
unique_reference: true
input:
  invoice: text
variables:
  amount: decimal
  problem: text
tasks:
  Ship:
    by: worker
    catches: [OutOfStock]
    error_variable: problem
    next:
      Apologise: problem = "OutOfStock"
      Pay: otherwise
  Apologise:
    next: end
  Pay:
    receive: paid
    key: invoice
    writes: [amount]
"""


def test_a_script_sends_messages_and_throws_errors(command, tmp_path):
    (file := tmp_path / "order.yaml").write_text(ORDER)

    def run(script, *options, code=0):
        return command("run", file, "invoice=F7", *options, stdin=script, code=code)

    assert run("Ship\nmessage paid key=F7 amount=12.5", "--json")["data"]["amount"] == 12.5
    assert "Awaited: paid key=F7." in run("Ship\nmessage paid key=F8", code=4)
    assert "<amount> is missing" in run("Ship\nmessage paid", code=1)
    assert run("throw Ship OutOfStock\nApologise", "--json")["done"] == ["Ship", "Apologise"]
    assert "Nothing catches it" in run("throw Ship Lost in the post", code=4)


def test_messages_are_sent_listed_and_discarded(marina, client):
    client.specifications.upload(ORDER.encode())
    launching = ("messages", "send", "ordered", "--key", "Z-1", "invoice=F7")
    assert "Launched case 1." in marina(*launching)
    assert 'already has the reference "Z-1"' in marina(*launching, code=4)
    assert "<amount>" in marina("messages", "send", "paid", "amount=much", code=1)
    assert "No loaded specification" in marina("messages", "send", "payd", code=1)
    assert "is kept until" in marina("messages", "send", "paid", "--key", "F7", "amount=12.5")
    (kept,) = marina("messages", "list", "paid", "--json")
    assert kept["key"] == "F7"
    marina("messages", "discard", kept["id"])
    assert "There are none." in marina("messages", "list")
    assert "It was caught." in marina("items", "throw", "1:Ship", "OutOfStock")


def test_a_worker_raises_business_errors(client):
    client.specifications.upload(ORDER.encode())
    caught, lost = (
        client.cases.launch("order", {"invoice": one}).id for one in ("OutOfStock", "Lost")
    )
    worker = Worker(client)

    @worker.task("Ship")
    def ship(job):
        raise BusinessError(client.cases.data(job.item.case)["invoice"], "Sorry.")

    with worker:
        (incident,) = wait_for(lambda: list(client.incidents.list(lost)))
        wait_for(lambda: list(client.items.search(case=caught, task="Apologise")))
    assert incident.message == 'Nothing catches the error "Lost" of Ship. Sorry.'
    (thrown,) = (one for one in client.cases.history(caught) if one.type == "error.thrown")
    assert (thrown.error, thrown.note, thrown.caught_by) == ("OutOfStock", "Sorry.", "Ship")
