model: onboarding
title: New colleague
due: 3 weeks

input:
  name: text
  first_day: date
variables:
  laptop: [small, large]
  desk: text

tasks:
  Sign contract:
    role: Personnel
    reads: [name, first_day]
    next: [Order laptop, Find desk]  # both start
  Order laptop:
    role: IT
    due: 5 working days
    remind: 1 day
    escalate_to: Manager
    reads: [name]
    writes: [laptop]
    next: Welcome
  Find desk:
    role: Facilities
    reads: [name, first_day]
    writes: [desk]
    next: Welcome
  Welcome:
    join: all  # waits for both
    role: Manager
    reads: [name, laptop, desk]
