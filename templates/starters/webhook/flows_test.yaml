flow: intake
env: {WEBHOOK_SECRET: test-secret}

cases:
  - name: handles a signed event once, however often it comes
    deliver: true
    steps:
      - request: &signed
          path: /webhook
          text: '{"id": "evt_1"}'
          headers:
            X-Signature: 9b0d43c2800e7a520405ef70fe51522b95d6f6f5f8a51681def5f34da3998b8f
        expect: {status: 202}
      - request: *signed
        expect: {status: 202}
    dispatched:
      events: {count: 1, records: [{body: {id: evt_1}}]}
    runs:
      handle: {count: 1}

  - name: refuses a wrong signature
    request:
      path: /webhook
      text: '{"id": "evt_1"}'
      headers: {X-Signature: forged}
    expect: {status: 401}
    dispatched: {}

  - name: takes the resend of an event that it could not queue
    mocks:
      intake.enqueue:
        cases: [{times: 1, error: the queue is down}]
        default: {}
    steps:
      - request: *signed
        expect: {status: 503}
      - request: *signed
        expect: {status: 202}
    spies:
      intake.enqueue: {count: 2}
