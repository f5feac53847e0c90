flow: orders-api

inputs:
  large: {data: {amount: 120}, vars: {id: A-1}}
  small: {data: {amount: 20}, vars: {id: A-2}}

cases:
  - name: accepts an order and hands it to both workers
    input: large
    expect:
      body: {id: A-1, status: accepted}
      vars: {httpStatus: 202}
    dispatched:
      billing: {count: 1, records: [{body: {amount: 120}, vars: {id: A-1}}]}
      shipping: {count: 1}

  - name: refuses an order with no amount
    request: {method: POST, path: /orders, data: {items: []}}
    expect:
      status: 422
      body: {error: validation_failed, messages: [amount must be above zero]}
    dispatched: {}

  - name: answers 500 when a queue cannot be reached
    request: {method: POST, path: /orders, data: {amount: 5}}
    mocks:
      orders-api.to-billing: {default: {error: connection refused}}
    expect: {status: 500, error: connection refused}
    spies:
      orders-api.to-shipping: {count: 0}

  - name: invoices a large order and ships it by express
    deliver: true
    env: {CURRENCY: CHF}
    input: large
    runs:
      billing:
        records: [{output: {body: {order: A-1, net: 120, tax: 24, currency: CHF}}}]
      shipping:
        records: [{output: {vars: {carrier: express}}}]

  - name: ships a small order by post
    flow: shipping
    input: small
    expect: {vars: {carrier: post}}

  - name: keeps an order that cannot be invoiced
    flow: billing
    message: {data: {amount: lots}, vars: {id: A-3}}
    expect: {error: 'block "invoice"'}
    deadLetters:
      billing: {count: 1, records: [{body: {amount: lots}, attempts: 1}]}

  - name: reports each weekday morning
    flow: daily-report
    now: 2030-03-04T06:30:00Z
    tick: true
    expect: {body: {at: 2030-03-04T06:30:00Z}}
