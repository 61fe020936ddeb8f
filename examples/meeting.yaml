model: meeting
title: Meeting
description: Two cases with the same key meet and learn each other's offer.

input:
  key: {type: text, label: Deal}
  offer: long
output:
  met: boolean = false
  theirs: {type: long, initial: 0, label: Their offer}

tasks:
  Meet:
    name: Exchange offers
    codelet: Meet
    timeout: 1 hour
    with: {point: Offers}
    reads: [key, offer]
    writes: [theirs: offer, met]
