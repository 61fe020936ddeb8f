"""Checks Definition 1 of Rauber and Rünger's paper. It shares no code with the planner."""

from itertools import combinations

SLACK = 1e-6


def check_definition_1(plan, time, edges, exclusive):
    """`time(id, cores)` is T, `edges` gives T_Re for each dependence, `exclusive(a, b)` is true of
    tasks that never both run."""
    slots = {slot.id: slot for slot in plan.schedule}
    assert len(slots) == len(plan.schedule)
    ends = {id: slot.start + time(id, len(slot.cores)) for id, slot in slots.items()}
    held_until = dict(ends)
    for (earlier, later), rearrangement in edges.items():
        assert ends[earlier] + rearrangement <= slots[later].start + SLACK, (earlier, later)
        held_until[earlier] += rearrangement
    for a, b in combinations(plan.schedule, 2):
        if min(held_until[a.id], held_until[b.id]) - max(a.start, b.start) > SLACK:
            assert set(a.cores).isdisjoint(b.cores) or exclusive(a.id, b.id), (a, b)
    for slot in plan.schedule:
        assert slot.start >= 0 and bool(slot.cores) == bool(slot.task)
        assert len(set(slot.cores) & set(range(1, plan.cores + 1))) == len(slot.cores)
    assert abs(plan.makespan - max(held_until.values(), default=0)) < SLACK
    assert plan.critical_length - SLACK <= plan.lower_bound <= plan.makespan


def check_against(plan, problem):
    assert {slot.id for slot in plan.schedule if slot.task} == problem.costs.keys()
    assert all(len(s.cores) <= problem.costs[s.id].cores for s in plan.schedule if s.task)
    check_definition_1(
        plan,
        lambda id, cores: problem.time(id, cores) if cores else 0,
        problem.edges,
        lambda *pair: pair in problem.exclusive,
    )


def check_on_its_own_terms(plan):
    """For a plan of a file whose graph is known only from the plan."""
    slots = {slot.id: slot for slot in plan.schedule}
    check_definition_1(
        plan,
        lambda id, _: slots[id].end - slots[id].start,
        {(earlier, id): cost for id in slots for earlier, cost in slots[id].after.items()},
        lambda a, b: slots[a].alternative and slots[b].alternative,
    )
