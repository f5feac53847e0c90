flow: order

mocks:
  order.hold: {default: {vars: {reservation: R-1}}}
  order.release: {default: {}}
  order.mail: {default: {}}
  order.pay: {default: {vars: {payment: P-1}}}
  order.refund: {default: {}}
  order.send: {default: {}}

cases:
  - name: an approved order is charged and shipped
    steps:
      # Without `within`, the step would skip ahead to the timeout.
      - {request: {path: /orders, data: {id: A-1}}, within: 1m, expect: {status: 202}}
      - {wait: 48h, signal: {signal: approval, key: A-1, value: true}, expect: {vars: {payment: P-1}}}
    spies:
      order.hold: {count: 1}
      order.send: {count: 1}
      order.release: {count: 0}

  - name: a refused order gives its reservation back
    steps:
      - {request: {path: /orders, data: {id: A-1}}, within: 1m, expect: {status: 202}}
      - {signal: {signal: approval, key: A-1, value: false}, expect: {error: the order was refused}}
    spies:
      order.release: {count: 1, records: [{input: {vars: {reservation: R-1}}}]}
      order.pay: {count: 0}

  - name: so does one that nobody answers
    request: {path: /orders, data: {id: A-1}}
    expect: {status: 202}
    spies:
      order.release: {count: 1}
    deadLetters:
      "resume:order": {count: 1, records: [{error: no signal "approval" came within 72h}]}

  - name: and one that is cancelled
    steps:
      - {request: {path: /orders, data: {id: A-1}}, within: 1m, expect: {status: 202}}
      - {cancel: A-1, expect: {dropped: true}}
    spies:
      order.release: {count: 1}

  - name: an order that cannot be shipped is charged once, and refunded
    mocks:
      order.send: {default: {error: unavailable, status: 503}}
    steps:
      - {request: {path: /orders, data: {id: A-1}}, within: 1m, expect: {status: 202}}
      - {signal: {signal: approval, key: A-1, value: true}, expect: {error: "compensated: charge, reserve"}}
    spies:
      order.pay: {count: 1}
      order.send: {count: 5}
      order.refund: {count: 1, records: [{input: {vars: {payment: P-1}}}]}
      order.release: {count: 1}
