model: parking
title: Parking permit
due: 8 weeks
remind: 1 week

input:
  plate: text
  address: text
output:
  granted: boolean
  reason: {type: text, multiline: true}
variables:
  weight: {type: integer, label: Weight in kg}
  fee: decimal
  amount: decimal
  resident: boolean
  space_free: boolean

tasks:
  Intake:
    role: Front office
    reads: [plate, address]
    writes: [plate, address]
  Look up vehicle:
    http: GET https://vehicles.example.org/plates/{plate}
    writes: [weight]
  Work out fee:
    set:
      fee: 120.50 if weight > 2000 else 80
    next: [Check address, Check space, Payment]
  Check address:
    role: Inspector
    reads: [address]
    writes: [resident]
    next: Decide
  Check space:
    role: Inspector
    due: 5 working days
    reads: [address]
    writes: [space_free]
    next: Decide
  Payment:
    receive: payment
    key: plate
    writes: [amount]
  Decide:
    join: all
    role: [Manager, Inspector]
    not_by: Check address
    reads: [plate, fee, amount, resident, space_free]
    writes: [granted, reason]
