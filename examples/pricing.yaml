model: pricing
title: Pricing
description: Works out a price. The chained and nested examples launch it.

input:
  quantity: long
output:
  price: long = 0

tasks:
  Price:
    name: Work out price
    codelet: XQuery
    with: {query: /Price/quantity * 12}
    reads: [quantity]
    writes: {price: result}
