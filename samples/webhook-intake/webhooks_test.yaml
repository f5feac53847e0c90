flow: intake
env: {SECRET: test-secret}
now: 2027-01-15T08:00:00Z   # 1800000000

inputs:
  event: {data: {id: evt_1}}

mocks:
  deliver.crm: {default: {body: {stored: true}}}

cases:
  - name: accepts a signed event once, however often it comes
    deliver: true
    steps:
      - request: &signed
          path: /events
          text: '{"id": "evt_1", "sentAt": 1800000000}'
          headers: {X-Signature: a9518fe75df76002b6129277b349f9c3bd8c2483954bf2a25ed2b4e0e74a66af}
        expect: {status: 202, body: {accepted: evt_1}}
      - request: *signed
        expect: {status: 202}
    dispatched:
      events: {count: 1}
    spies:
      deliver.crm: {count: 1}

  - name: verifies the bytes as they came
    request:
      path: /events
      text: '{ "id" :"evt_2",   "payer":"Zoë 李" ,"sentAt":1800000000 }'
      headers: {x-signature: c6de0ab408da47f424a3d33feeb649a1b66143c61e6eac0a3765c60b3916eb6a}
    expect: {status: 202}

  - name: refuses a wrong, missing or stale signature, and uses up no key
    steps:
      - request: {path: /events, text: '{"id": "evt_1", "sentAt": 1800000000}', headers: {X-Signature: forged}}
        expect: {status: 401}
      - request: {path: /events, text: '{"id": "evt_1", "sentAt": 1800000000}'}
        expect: {status: 401}
      - request: {path: /events, text: '[{"sentAt": "now"}]'}
        expect: {status: 401}
      - request:
          path: /events
          text: '{"id": "evt_1", "sentAt": 1799990000}'
          headers: {X-Signature: d59ba535f3e1211d99ef9e0c768483a42f2f4ef0a61c3ee904c869f12fd955d5}
        expect: {status: 401}
      - request: *signed
        expect: {status: 202}
    dispatched:
      events: {count: 1}

  - name: takes the resend of an event that it could not queue
    mocks:
      intake.enqueue:
        cases: [{times: 1, error: the queue is down, status: 500}]
        default: {body: {id: evt_1}}
    steps:
      - {request: *signed, expect: {status: 503}}
      - {request: *signed, expect: {status: 202}}
    spies:
      intake.enqueue: {count: 2}

  - name: leaves the CRM alone for as long as it asks
    flow: deliver
    mocks:
      deliver.crm:
        cases: [{times: 1, error: slow down, status: 429, retryAfter: 120}]
        default: {body: {stored: true}}
    message: event
    expect: {that: [body.stored, int(now) >= 1800000120]}
    runs:
      deliver: {count: 2}   # the first ended at once, and held no Lambda

  - name: gives up after eight calls
    flow: deliver
    mocks:
      deliver.crm: {default: {error: unavailable, status: 503}}
    message: event
    expect: {error: gave up after 8 attempts}
    spies:
      deliver.crm: {count: 8}
    deadLetters:
      events: {count: 1, records: [{body: {id: evt_1}, attempts: 8}]}

  - name: does not repeat a call that the CRM refused
    flow: deliver
    mocks:
      deliver.crm: {default: {error: no such account, status: 400}}
    message: event
    expect: {error: no such account}
    spies:
      deliver.crm: {count: 1}
    deadLetters:
      events: {count: 1, records: [{attempts: 1}]}
