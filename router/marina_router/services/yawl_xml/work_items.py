"""A work item as YAWL writes it. There are five for every task, so little is done per item."""

import time
from functools import lru_cache
from typing import NamedTuple

from marina.core.caching import cached
from marina.core.documents import escape, join_values, split_values
from marina.core.items import ENGINE, Item
from marina.core.model import Specification
from marina_router.services.yawl_xml.markup import (
    attributes,
    boolean,
    element,
    elements,
    given,
    log_predicate,
)

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_UUID_LENGTH = 36


class _TaskMarkup(NamedTuple):
    """What all items of one task have in common."""

    head: str
    names: str
    traits: str
    trigger: str
    tail: str


def unique_id(number: int, serial: int) -> str:
    return str(number).zfill(15) + str(serial).zfill(10)


def choice_group(number: int, item: Item) -> str:
    """The id of an item's deferred choice. An imported one keeps the UUID that it had."""
    group = item.choice_group
    return f"{number}-{group}" if 0 < len(group) < _UUID_LENGTH else group


def work_item(specification: Specification, number: int, item: Item) -> str:
    head, names, traits, trigger, tail = _task_markup(specification, item.net, item.task)
    if item.choice_group:
        traits += element("deferredChoiceGroupID", choice_group(number, item))
    data = f"<data>{item.data}</data>" if item.data else ""
    times = _moment("enablementTime", item.enabled_at)
    if item.fired_at:
        times += _moment("firingTime", item.fired_at)
    if item.started_at:
        times += _moment("startTime", item.started_at)
        if item.holder != ENGINE.holder:  # nobody has started an item that timed out
            times += _started_by(item.started_by)
    if item.timer_expiry and trigger:
        times += f"{trigger}<timerexpiry>{item.timer_expiry}</timerexpiry>"
    return (
        f"{head}{number}{item.path}</caseid><uniqueid>{unique_id(number, item.serial)}{names}"
        f"{item.status}{traits}{data}{times}{tail}"
    )


def case_parameters(specification: Specification, started_with: str) -> str:
    """What a case was launched with, out of all the variables that it had then."""
    root, values = split_values(started_with)
    given = {name: values[name] for name in specification.root.inputs if name in values}
    return join_values(root, given)


def work_items(specification: Specification, number: int, items: list[Item]) -> str:
    return "".join([work_item(specification, number, item) for item in items])


@cached
def _task_markup(specification: Specification, net: str, task_id: str) -> _TaskMarkup:
    task = specification.task(net, task_id)
    gateway = specification.gateways[task.decomposition]
    names = (
        elements(taskname=task.name, documentation=task.documentation)
        + given(specidentifier=specification.identifier)
        + elements(specversion=specification.version, specuri=specification.uri)
    )
    traits = elements(
        allowsdynamiccreation=boolean(task.instances and task.instances.dynamic),
        requiresmanualresourcing=boolean(not gateway.automated),
        codelet=gateway.codelet,
    )
    predicate = log_predicate(gateway.log_start, gateway.log_completion)
    return _TaskMarkup(
        f"<workItem{attributes(gateway.attributes)}><taskid>{escape(task.id)}</taskid><caseid>",
        f"</uniqueid>{names}<status>",
        f"</status>{traits}",
        element("timertrigger", task.timer.trigger) if task.timer else "",
        f"{given(customform=task.custom_form)}{predicate}</workItem>",
    )


@lru_cache(4096)  # an item's times are in each of its announcements
def _moment(tag: str, at: int) -> str:
    return f"{_second(tag, at // 1000)}{at}</{tag}Ms>"


@lru_cache(4096)
def _second(tag: str, second: int) -> str:
    year, month, day, hour, minute, seconds, *_ = time.gmtime(second)
    clock = f"{_MONTHS[month - 1]}:{day:02}, {year} {hour}:{minute:02}:{seconds:02}"
    return f"<{tag}>{clock}</{tag}><{tag}Ms>"


@lru_cache(1024)
def _started_by(name: str) -> str:
    return given(startedBy=name)
