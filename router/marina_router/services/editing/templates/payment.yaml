model: order
title: Order

input:
  invoice: text
  quantity: integer
output:
  delivered: boolean = false
variables:
  total: decimal
  amount: decimal

tasks:
  Work out total:
    set:
      total: quantity * 12.50
  Await payment:
    race: [Paid, Lapse]  # whichever comes first
  Paid:
    receive: payment
    key: invoice
    writes: [amount]
    next: Deliver
  Lapse:
    wait: 30 days
    next: end
  Deliver:
    role: Warehouse
    reads: [quantity, total, amount]
    writes: [delivered]
