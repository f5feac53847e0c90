flow: orders-api

inputs:
  order: {data: {customerId: c-1, requestId: r-1, sku: A7, count: 2}}

cases:
  - name: answers 504 when fulfilment is down
    input: order
    expect:
      vars: {httpStatus: 504}
      that: ['body.error.contains("the outcome is unknown")']
    dispatched:
      reserve: {count: 1}

  - name: answers 409 when fulfilment refuses
    input: order
    mocks:
      orders-api.reserve: {default: {error: only 1 of A7 in stock}}
    expect: {vars: {httpStatus: 409}}

  - name: keeps the cause of a fault from the caller
    input: order
    mocks:
      orders-api.reserve: {default: {error: account 222222222222 denies access, kind: intermittent}}
    expect:
      vars: {httpStatus: 503}
      body: {error: try again later}

  - name: sends nothing for an order with no request id
    input: {data: {customerId: c-1, sku: A7, count: 2}}
    expect: {vars: {httpStatus: 422}}
    dispatched: {}
