model: complaint
title: Complaint
description: Departments look into a complaint. The citizen accepts the answer, objects, or is silent.

types:
  Question: {department: text, question: text, answer: optional text}
  Questions: {inquiry: one or more Question}

input:
  citizen: text
  complaint: {type: text, multiline: true}
output:
  answer: {type: text, multiline: true}
  outcome: text = open
variables:
  questions: Questions
  findings: Questions
  objection: {type: text, initial: None, multiline: true}

tasks:
  Register:
    description: Write a question for each department concerned.
    role: Front office
    reads: [citizen, complaint]
    writes: [questions]
  Investigate:
    subnet: Inquiry
    for_each: inquiry in questions
    collect: inquiry into findings
    instances: {maximum: 10, dynamic: true}
  Answer:
    role: Manager
    reads: [citizen, complaint, findings, objection]
    writes: [answer]
  Waiting for the citizen:
    race: [Accept, Object, Lapse]
  Object:
    name: Record objection
    role: Front office
    reads: [citizen, answer]
    writes: [objection]
    next: Answer
  Accept:
    name: Record acceptance
    role: Front office
    reads: [citizen, answer]
    writes: {outcome: {text: accepted}}
    next: Close
  Lapse:
    wait: 2 weeks
    writes: {outcome: {text: lapsed}}
  Close:
    role: Front office
    reads: [citizen, outcome]

subnets:
  Inquiry:
    input:
      inquiry: Question
    output: [inquiry]
    tasks:
      Look into:
        description: Answer the question for your department.
        role: Inspector
        reads: [inquiry]
        writes: [inquiry]
      Review:
        role: Manager
        reads: [inquiry]
        writes: [inquiry]
