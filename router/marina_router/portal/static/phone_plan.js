"use strict";
// Looks up where work stands in the plan that the server has made: see marina/offline/phone/plan.py.

const phonePlan = {
  moveOf: (offer, fields) =>
    offer.moves.find(({ answers }) => answers.every((answer, n) => answer === (fields[offer.deciding[n]] ?? ""))),

  // The open items after these steps, and for each typed value the step and output that it is from.
  follow(plan, steps) {
    let offers = plan.states[0];
    let values = [];
    for (const step of steps) {
      const move = phonePlan.moveOf(offers.find((offer) => offer.item === step.item), step.fields);
      values = move.carried.map((from) => (typeof from === "number" ? values[from] : { step, name: from }));
      offers = plan.states[move.state];
    }
    return { offers, values };
  },

  hasEntries: (work) => !work.returned && work.steps.length + work.aside.length + Object.keys(work.drafts).length > 0,

  isToBeSent: (plan, work) =>
    !work.returned && !work.refusal && Boolean(work.ending || !phonePlan.follow(plan, work.steps).offers.length),
};
