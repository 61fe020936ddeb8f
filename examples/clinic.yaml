model: clinic
title: Clinic visit
description: A doctor visits a client where there is no network, and can do all five tasks of the visit offline.

input:
  client: {type: text, label: Client number}
  history: {type: text, label: Medical history}
output:
  prescription: text
  in_order: {type: boolean, initial: false, label: The record is in order}
variables:
  village: text
  visit_date: {type: date, label: Day of the visit}
  identified: {type: boolean, initial: false, label: Identity confirmed}
  weight: {type: decimal, label: Weight, hint: In kilograms}
  observations: text
  viral_load: {type: long, label: Viral load, hint: Copies per millilitre}
  sample: {type: text, label: Label of the sample}

tasks:
  Schedule_visit:
    name: Schedule the visit
    description: Agree on a day and a place with the client.
    role: Coordinator
    reads: [client]
    writes: [village, visit_date]
  Look_up_client:
    name: Look up the client
    description: Check that this is the right client.
    role: Doctor
    reads: [client, village, visit_date, history]
    writes: [identified]
  Record_visit:
    name: Record the visit
    description: Weigh and examine the client.
    role: Doctor
    reads: [client]
    writes: [weight, observations]
    next: [Test_viral_load, Store_plasma]
  Test_viral_load:
    name: Plasma HIV-1 RNA
    description: Measure the viral load.
    role: Doctor
    reads: [client]
    writes: [viral_load]
    next: Prescribe
  Store_plasma:
    name: Stored plasma
    description: Label a sample and store it.
    role: Doctor
    reads: [client]
    writes: [sample]
  Prescribe:
    description: Decide on the medication.
    join: all
    role: Doctor
    reads: [client, weight, viral_load]
    writes: [prescription]
  Review:
    name: Review the visit
    description: Check the record against the trial's protocol.
    role: Coordinator
    reads: [client, identified, weight, observations, viral_load, sample, prescription]
    writes: [in_order]
