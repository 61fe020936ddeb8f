"""One round: load, faults, calm, and then the check."""

import contextlib
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from random import Random

import psutil

from tests.chaos import checker
from tests.chaos.clients import Tenant
from tests.chaos.environment import Environment
from tests.chaos.faults import FAULTS, POSTGRESQL, ROOT, deal
from tests.chaos.noise import NoisyTenant
from tests.chaos.records import Outcome, Verb
from tests.chaos.worklist_tenant import WorklistTenant

_QUOTAS = {"ede": None, "tiel": None, "small": 2}
_GAP_SECONDS = 0.9
_BURST = 4  # faults, after which the clients must get somewhere again
_PROGRESS = 10
_SEARCH_SECONDS = 90
_RECOVERY_SECONDS = 180
_QUIET_SECONDS = 60  # twice the longest wait before a delivery is tried again


def say(text):
    print(f"{datetime.now(UTC):%H:%M:%S.%f}"[:12], text, flush=True)


class Round:
    def __init__(self, seed, folder, fail_fast=False):
        self.injected = Counter()
        self.records = []
        self._seed, self._folder, self._fail_fast = seed, folder, fail_fast
        self._has_failed = False

    def violations(self):
        check = checker.check_meanwhile if self._has_failed else checker.check
        return [(one.tenant, *found) for one in self.records for found in check(one)]

    def _stops_early(self):
        if self._fail_fast and not self._has_failed:
            self._has_failed = any(map(checker.check_meanwhile, self.records))
        return self._has_failed

    def play(self, database, names, count, fencing):
        with contextlib.ExitStack() as stack:
            stage = Environment(stack, self._folder, database, fencing)
            tenants = [
                Tenant(stage.marina, stage.listener, name, self._seed, quota)
                for name, quota in _QUOTAS.items()
            ]
            tenants.append(WorklistTenant(stage.marina, stage.listener, "office", self._seed))
            tenants.append(NoisyTenant(stage.marina, stage.listener, "noisy", self._seed))
            self.records = [tenant.records for tenant in tenants]
            with contextlib.ExitStack() as load:
                for tenant in tenants:
                    load.callback(tenant.ask_to_stop)
                    tenant.start()
                self._inject_all(stage, _possible(stage, names), count)
                self._until_progress()
            self.records[0].surprises += stage.surprises
            if self._stops_early():
                return
            say("the faults are over")
            with ThreadPoolExecutor() as threads:
                list(threads.map(lambda tenant: tenant.settle(_RECOVERY_SECONDS), tenants))
            self._until_announced()

    def _inject_all(self, stage, names, count):
        random, injections = Random(self._seed), []
        with ThreadPoolExecutor(64) as threads:
            for number, name in enumerate(deal(names, count, random)):
                if (number % _BURST == 0 and not self._until_progress()) or self._stops_early():
                    break
                own = Random(random.random())
                injections.append(threads.submit(self._inject, stage, number + 1, name, own))
                time.sleep(random.uniform(0, 2 * _GAP_SECONDS))
        self.injected.update(name for one in injections if (name := one.result()))

    def _inject(self, stage, number, name, random):
        def found_its_target():
            with contextlib.suppress(psutil.NoSuchProcess):
                return FAULTS[name].inject(stage, random)

        say(f"{number:3} {name}")
        if _within(_SEARCH_SECONDS, found_its_target):
            return name
        say(f"{number:3} {name} found no target")
        return None

    def _until_progress(self):
        def acknowledged():
            return sum(
                command.verb is Verb.POST and command.outcome is Outcome.ACKNOWLEDGED
                for records in self.records
                for command in records.commands
            )

        def goes_on():
            return acknowledged() >= wanted or self._stops_early()

        wanted = acknowledged() + _PROGRESS
        if not (recovered := _within(_RECOVERY_SECONDS, goes_on)):
            self.records[0].surprises.append(f"next to nothing in {_RECOVERY_SECONDS} s")
        return recovered

    def _until_announced(self):
        """Or until what is missing has stopped arriving."""

        def missing():
            return [found for one in self.records for found in checker.missing_announcements(one)]

        while (before := missing()) and _within(_QUIET_SECONDS, lambda: missing() != before):
            continue


def _possible(stage, names):
    present = {"": True, ROOT: stage.is_isolated, POSTGRESQL: stage.postgresql}
    for name in names:
        if not present[FAULTS[name].needs]:
            say(f"skipping {name}, which needs {FAULTS[name].needs}")
    if not (possible := [name for name in names if present[FAULTS[name].needs]]):
        raise SystemExit("None of these faults can be injected here.")
    return possible


def _within(seconds, condition):
    until = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < until:
        time.sleep(0.25)
    return holds
