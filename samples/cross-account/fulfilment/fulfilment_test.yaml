flow: reserve

cases:
  - name: reserves what is in stock
    input: {data: {customerId: c-1, requestId: r-1, sku: A7, count: 2}}
    expect: {body: {sku: A7, reserved: 2, left: 8}}

  - name: refuses more than there is
    input: {data: {customerId: c-1, requestId: r-2, sku: A7, count: 11}}
    expect: {error: only 10 of A7 in stock}

  - name: a repeated request reserves once, and gets the first answer
    steps:
      - message: &order {data: {customerId: c-1, requestId: r-1, sku: A7, count: 2}}
      - wait: 10m
      - message: *order
        expect: {body: {sku: A7, reserved: 2, left: 8}}
    spies:
      reserve.hold: {count: 1}

  - name: two customers may use one request id
    steps:
      - input: *order
      - input: {data: {customerId: c-2, requestId: r-1, sku: A7, count: 5}}
        expect: {body: {sku: A7, reserved: 5, left: 5}}
