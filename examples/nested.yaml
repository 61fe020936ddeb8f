model: nested
title: Nested
description: Launches a pricing case, waits for its price, and adds the postage.

input:
  quantity: long
output:
  total: long = 0
variables:
  price: long = 0

tasks:
  Ask:
    name: Ask the price
    codelet: Nest
    with: {specification: pricing}
    reads: [quantity]
    writes: [price]
  Postage:
    name: Add postage
    codelet: XQuery
    with: {query: /Postage/price + 5}
    reads: [price]
    writes: {total: result}
