model: peers
title: Peer to peer
description: One task runs on any node, and the next on a node of the pool archive.

input:
  text: text
output:
  receipt: text
variables:
  length: long = 0

tasks:
  Count:
    name: Count letters
    codelet: XQuery
    with: {query: string-length(/Count/text)}
    reads: [text]
    writes: {length: result}
  File:
    name: File text
    codelet: XQuery
    with: {query: "concat('filed ', /File/length, ' letters')", pool: archive}
    reads: [length]
    writes: {receipt: result}
