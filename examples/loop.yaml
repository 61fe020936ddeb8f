model: loop
title: Pipelined loop
description: F0 is independent, F1 needs its own last result, and F2 needs F1.
net: Rows

types:
  Row: {x: long, a: long, w: long}
  Rows: {row: one or more Row}
  Outcome: {o: long, y: long}
  Outcomes: {outcome: list of Outcome}

input:
  rows: Rows
output:
  outcomes: Outcomes

tasks:
  Each row:
    subnet: Body
    for_each: row in rows
    collect: outcomes
    instances:
      output: <outcome>{/Body/o}{/Body/y}</outcome>
      joiner: <outcomes>{for $e in /Body/outcome return $e}</outcomes>

subnets:
  Body:
    input:
      row: Row
    output:
      o: long = 0
      y: long = 0
    variables:
      z: long = 0
      last_z: {type: long, initial: 1, label: z of the previous row, with: {previous: z}}
    tasks:
      F0:
        codelet: XQuery
        with: {query: /F0/row/x - /F0/row/a}
        reads: [row]
        writes: {o: result}
      F1:
        codelet: XQuery
        with: {query: /F1/last_z * 5}
        reads: [last_z]
        writes: {z: result}
      F2:
        codelet: XQuery
        with: {query: /F2/z * /F2/row/w}
        reads: [row, z]
        writes: {y: result}
