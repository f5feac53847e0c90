flow: triage

inputs:
  ticket: {data: {text: Nobody here can sign in.}, vars: {kafkaKey: T-1}}

cases:
  - name: raises an alert for an urgent ticket
    input: ticket
    mocks:
      triage.summarize: {default: {body: {summary: Sign-in is down., urgent: true}}}
    spies:
      triage.alert: {count: 1}
      triage.keep: {count: 1}

  - name: keeps nothing when the model fails
    input: ticket
    mocks:
      triage.summarize: {default: {error: throttled}}
    expect: {error: throttled}
    spies:
      triage.keep: {count: 0}
