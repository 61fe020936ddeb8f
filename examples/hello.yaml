model: hello
title: Hello
description: A request is checked, then approved or not.

input:
  applicant: text
  cost: {type: long, hint: In whole euros}
output:
  approved: boolean = false
variables:
  complete: {type: boolean, initial: false, label: The request is complete}

tasks:
  Check:
    description: See whether the request is complete.
    reads: [applicant, cost]
    writes: [complete]
  Approve:
    description: Approve the request, or turn it down.
    reads: [applicant, cost, complete]
    writes: [approved]
