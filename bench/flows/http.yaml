service: {name: bench}
flows:
  - name: quote
    source: {type: http, settings: {path: "/quotes/{sku}", methods: [POST]}}
    process:
      - type: validate
        rules:
          - {expr: has(body.count) && body.count > 0, message: count must be positive}
          - {expr: has(body.price), message: price is needed}
      - {type: set-variable, settings: {name: total, value: body.price * body.count}}
      - type: set-payload
        settings: {value: '{"sku": vars.sku, "total": vars.total, "tier": vars.total > 100 ? "gold" : "plain"}'}
