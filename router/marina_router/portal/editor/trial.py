"""The pane of the trial case. The page holds its steps, and sends them with each request."""

from typing import Any

import msgspec
from starlette.datastructures import FormData

from marina.core.automation.errors import caught_errors
from marina.core.documents import split_values
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.core.simulation.trial import MOST_STEPS, OpenItem, Trial, TrialState, TrialStep
from marina.runtime.background import now_ms
from marina.web.forms import Form, Submission, show_values
from marina.web.pages import text_of
from marina_router.portal.descriptions import line_of
from marina_router.portal.editor.forms import answers_to
from marina_router.portal.request_context import RequestContext
from marina_router.services.editing.trials import run_trial

_LINES_SHOWN = 100


def _decoded(text: str, kind: type[Any]) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise Refusal(Cause.INVALID, f"The trial case cannot be read: {error}.") from None


class _Pane:
    trial: Trial
    state: TrialState

    def __init__(self, context: RequestContext, specs: list[Specification], model: int) -> None:
        self._context, self._specs, self._model = context, specs, model
        self.spec = specs[model]

    async def show(self, trial: Trial) -> None:
        self.trial, self.state = trial, await self._run(trial)

    async def undo(self) -> None:
        await self.show(Trial(self.trial.started_at, self.trial.steps[: self.state.taken][:-1]))

    async def take(self, step: TrialStep) -> Refusal | None:
        """Drops the steps that no longer fit. Changes nothing if it returns a refusal."""
        if self.state.taken == MOST_STEPS:
            return Refusal(Cause.LIMIT, f"A trial case has at most {MOST_STEPS} steps.")
        trial = Trial(self.trial.started_at, [*self.trial.steps[: self.state.taken], step])
        state = await self._run(trial)
        if not state.refusal:
            self.trial, self.state = trial, state
        return state.refusal

    async def _run(self, trial: Trial) -> TrialState:
        return await run_trial(self._context.tenant, self._specs, self._model, trial)

    def chosen(self, key: str) -> OpenItem | None:
        items = self.state.items
        return next((one for one in items if one.key == key), items[0] if items else None)

    def form_key(self, one: OpenItem | None) -> str:
        return f"trial {self.state.taken} {one.key if one else ''}"

    async def form(self, one: OpenItem | None, answers: Submission | None) -> Form | None:
        spec, make = self.spec, self._context.form
        if self.state.view is None:
            return await make(spec, spec.root, {}, spec.root.inputs, None, answers)
        if one is None:
            return None
        owner = spec.parameters_of(spec.task(one.item.net, one.item.task))
        inputs = {} if one.item.awaits else owner.inputs
        return await make(spec, owner, inputs, owner.outputs, one.input, answers)


async def trial_pane(
    context: RequestContext, posted: FormData, specs: list[Specification], model: int
) -> dict[str, Any]:
    """Does what the pressed button asks for, and returns the variables of the pane's template."""
    pane, act, refusal = _Pane(context, specs, model), text_of(posted, "act"), None
    steps = "" if act == "restart" else text_of(posted, "trial")
    await pane.show(_decoded(steps, Trial) if steps else Trial(now_ms()))
    if act == "undo":
        await pane.undo()
    elif step := text_of(posted, "step"):
        refusal = await pane.take(_decoded(step, TrialStep))
    one = pane.chosen(text_of(posted, "item"))
    answers = await answers_to(pane.form_key(one), posted)
    form = await pane.form(one, answers)
    if form and answers and answers.action == "submit" and form.is_valid:
        filled = TrialStep("complete" if one else "launch", one.key if one else "", form.document)
        if refused := await pane.take(filled):
            form.show_error(refused)
        else:
            form = await pane.form(one := pane.chosen(""), None)
    spec, state = pane.spec, pane.state
    task = spec.task(one.item.net, one.item.task) if one else None
    lines = ((event.at, line_of(context.organisation, spec, event)) for event in state.history)
    values = split_values(state.view.data)[1] if state.view else {}
    return {
        "trial": msgspec.json.encode(pane.trial).decode(),
        "state": state,
        "step_refusal": refusal,
        "chosen": one,
        "task": task,
        "errors": caught_errors(spec.parameters_of(task)) if task else [],
        "form": form,
        "form_key": pane.form_key(one),
        "log": [(at, line) for at, line in lines if line][-_LINES_SHOWN:],
        "data": show_values(spec, spec.root.variables, values),
    }
