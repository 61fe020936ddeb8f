model: request
title: Request

input:
  subject: text
output:
  approved: boolean

tasks:
  Decide:
    reads: [subject]
    writes: [approved]
