model: street-party
title: Street party
description: Ask to close your street for a party. You get our decision by mail.
public_status: We have your request, and will decide within two weeks.
public_outcome: "Your request is {granted ? granted | refused}. We have mailed you the decision."

input:
  name: {type: text, label: Your name, required: true}
  email: {type: Email, label: Your mail address, hint: Such as jo@example.org}
  street: {type: text, required: true}
  day: date
  plan: {type: file, optional: true, label: "A plan of the street, if you have one"}
variables:
  granted: boolean
  reason: {type: text, multiline: true}
  decision: file

xsd: |
  <xs:simpleType name="Email">
    <xs:restriction base="xs:string">
      <xs:pattern value="[^@\s,]+@[^@\s,]+\.[^@\s,]+"/>
    </xs:restriction>
  </xs:simpleType>

tasks:
  Decide:
    role: Manager
    due: 2 weeks
    reads: [name, street, day, plan]
    writes: [granted, reason]
  Write decision:
    letter: |
      {name}
      {street}

      Date: {today}
      Our number: {case.number}

      # Your street party on {day}

      Dear {name},

      We have {granted ? granted | refused} your request to close {street}.

      {reason}

      You may object to this decision within six weeks.
    file_name: Decision {case.number}
    writes: [decision]
  Mail decision:
    mail: "{email}"
    subject: Your street party in {street}
    text: |
      Dear {name},

      Our decision on your request is attached.
    attach: [decision]
