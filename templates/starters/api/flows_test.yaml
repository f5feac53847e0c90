flow: quote

cases:
  - name: prices an order
    input: {data: {count: 4}}
    expect:
      body: {count: 4, total: 10}

  - name: refuses an order of nothing
    request: {method: POST, path: /quotes, data: {count: 0}}
    expect:
      status: 422
      that: ['body.messages == ["count must be a number above zero"]']
    spies:
      quote.price: {count: 0}

  - name: greets by name
    env: {GREETING: Hi}
    request: {path: /hello/Ada}
    expect:
      status: 200
      body: {message: "Hi, Ada!"}
