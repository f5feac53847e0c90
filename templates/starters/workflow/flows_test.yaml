flow: order

cases:
  - name: an approved order is shipped
    steps:
      # Without `within`, the step would skip ahead to the timeout.
      - {request: {path: /orders, data: {id: A-1}}, within: 1m, expect: {status: 202}}
      - signal: {signal: approval, key: A-1, value: true}
    spies:
      order.send: {count: 1}
      order.release: {count: 0}

  - name: a refused order is released
    steps:
      - {request: {path: /orders, data: {id: A-1}}, within: 1m, expect: {status: 202}}
      - {signal: {signal: approval, key: A-1, value: false}, expect: {error: refused}}
    spies:
      order.release: {count: 1}

  - name: an order that cannot be shipped is refunded
    mocks:
      order.send: {default: {error: no such address}}
    steps:
      - {request: {path: /orders, data: {id: A-1}}, within: 1m, expect: {status: 202}}
      - {signal: {signal: approval, key: A-1, value: true}, expect: {error: no such address}}
    spies:
      order.refund: {count: 1}
      order.release: {count: 1}
