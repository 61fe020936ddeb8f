"""Models with automated tasks, for tests and benchmarks."""

from testbed.models import instances, list_type, model, net, task, var


def robot(name, codelet="Own", **options):
    return task(name, codelet=codelet, **options)


def single(codelet, writes="x", variables=None, uri="Net", **options):
    only = robot("Run", codelet, writes=writes, **options)
    return model(
        net("Net", "start > Run > end", only, locals=variables or {"x": "long=0"}), uri=uri
    )


def over_items(looping, *subnets, uri="Net"):
    variables = {"inputs": {"items": "List"}, "locals": {"results": "List"}}
    root = net("Net", f"start > {looping.id} > end", looping, **variables)
    return model(root, *subnets, schema=list_type(type="xs:long"), uri=uri)


def each_item(**options):
    return instances("items", type="long", into="results", **options)


def many(codelet="Own", uri="Net", **options):
    """One atomic task for each of `items`. Its output `item` goes to `results`."""
    return over_items(robot("Run", codelet, instances=each_item(), **options), uri=uri)


def loop(stages, flows="", carried=None, attributes="", uri="Net"):
    """The same with a subnet. Its variables begin as 1, and the carried ones as 7."""
    names = {name for stage in stages for name in f"{stage.reads} {stage.writes}".split()}
    own = dict.fromkeys(sorted((names | {"a", "b", "c"}) - {"item"}), "long=1")
    own |= {n: var("long", "7", attributes={"previous": s}) for n, s in (carried or {}).items()}
    flows = flows or " > ".join(["start", *(stage.id for stage in stages), "end"])
    item = {"item": "long"}
    body = net("Body", flows, *stages, inputs=item, outputs=item, locals=own)
    text = over_items(task("Loop", subnet="Body", instances=each_item()), body, uri=uri)
    return text.replace('id="Body" xsi', f'id="Body" {attributes} xsi')


def parallel(robots, uri="Net", **variables):
    ends = task("Fork", empty=True), task("Join", empty=True, join="and")
    flows = f"start > Fork > {', '.join(one.id for one in robots)} > Join > end"
    return model(net("Net", flows, *robots, *ends, locals=variables), uri=uri)
