model: permit
title: Building permit
description: An application is checked and paid for, gets the advice that it needs, and is decided.

types:
  Address: {street: text, number: text, town: text}
  Applicant: {name: text, born: date, email: optional text}
  Kind: [new building, extension, renovation, demolition]
  Advice: {positive: boolean, remarks: text}
  Terms: {term: list of text}

input:
  applicant: Applicant
  site: {type: Address, label: Building site}
  kind: {type: Kind, label: Kind of work}
  cost: {type: decimal, label: Building cost, hint: "In euros, without VAT"}
  summary: {type: text, label: Summary of the plans, multiline: true}
output:
  granted: {type: boolean, initial: false, label: Grant the permit}
  reason: {type: text, hint: The applicant will read this, multiline: true}
  fee: {type: decimal, initial: 0, hint: In euros}
  terms: {type: Terms, label: Terms of the permit}
variables:
  drawings: {type: file, hint: Floor plans and elevations in one file}
  fire_risk: {type: boolean, initial: false, label: Needs fire safety advice}
  listed: {type: boolean, initial: false, label: Is a listed building}
  fire: {type: Advice, initial: &unasked {positive: true, remarks: Not asked}, label: Fire advice}
  zoning: {type: Advice, initial: *unasked, label: Zoning advice}
  heritage: {type: Advice, initial: *unasked, label: Heritage advice}
  proposal: {type: Advice, label: Proposed decision}
  paid: {type: boolean, initial: false, label: The fee is paid}

tasks:
  Register:
    name: Register application
    description: Correct the application where needed and attach the drawings.
    role: Front office
    reads: [applicant, site, kind, cost, summary]
    writes: [applicant, site, kind, cost, summary, drawings]
    next: [Check, Invoice]

  Check:
    name: Check plans
    description: Decide whose advice the plans need. Zoning is always asked.
    role: Front office
    reads: &plans [site, kind, summary, drawings]
    writes: [fire_risk, listed]
    configurable: true
    choose: every
    next:
      Fire safety: fire_risk
      Zoning: always
      Heritage: listed
  Fire safety:
    description: Check escape routes, compartments and access for the fire service.
    role: Inspector
    reads: *plans
    writes: [fire]
    configurable: true
    next: Assess
  Zoning:
    description: Check the use, height and footprint against the zoning plan.
    role: Inspector
    reads: *plans
    writes: [zoning]
    configurable: true
    next: Assess
  Heritage:
    description: Check the effect on the listed building and its surroundings.
    role: Inspector
    reads: *plans
    writes: [heritage]
    configurable: true
  Assess:
    name: Assess advice
    description: Weigh the advice and propose a decision.
    join: started
    role: Inspector
    reads: [summary, fire, zoning, heritage]
    writes: [proposal]
    configurable: true
    next: Decide

  Invoice:
    name: Send invoice
    role: Front office
    reads: [applicant, cost]
    writes: [fee]
    configurable: true
  Payment:
    name: Confirm payment
    role: Front office
    reads: [applicant, fee]
    writes: [paid]
    configurable: true

  Decide:
    description: Grant or refuse the permit. Whoever assessed the advice may not decide.
    join: all
    role: Manager
    not_by: Assess
    reads: [applicant, site, summary, proposal, paid]
    writes: [granted, reason]
    configurable: true
    next:
      Issue: granted
      Refuse: otherwise
  Issue:
    name: Issue permit
    role: Front office
    reads: [applicant, site, reason]
    writes: [terms]
    next: Archive
  Refuse:
    name: Send refusal
    description: Tell the applicant why, and how to object.
    role: Front office
    reads: [applicant, site, reason]
  Archive:
    name: Archive file
    join: any
    role: Front office
    reads: [applicant, granted]
    configurable: true
