model: chained
title: Chained
description: Launches a pricing case and goes on without it.

input:
  quantity: long
output:
  case: {type: text, label: Pricing case}

tasks:
  Hand on:
    codelet: Chain
    with: {specification: pricing}
    reads: [quantity]
    writes: [case]
