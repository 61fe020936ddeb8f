model: expenses
title: Expense claim

input:
  purpose: text
  amount: {type: decimal, hint: In euros}
output:
  approved: boolean = true
variables:
  reason: {type: optional text, multiline: true}

tasks:
  Check receipts:
    role: Finance
    reads: [purpose, amount]
    writes: [amount]
    next:  # the first condition that holds decides
      Approve: amount > 500
      Pay: otherwise
  Approve:
    role: Manager
    not_by: Check receipts  # four eyes
    reads: [purpose, amount]
    writes: [approved, reason]
    next:
      Pay: approved
      end: otherwise
  Pay:
    role: Finance
    reads: [purpose, amount]
