# An order is reserved, approved by a person, charged and shipped. If it cannot be, what was done is undone.
service: {name: order-approval}

env:
  - {name: SHOP_API, default: "https://shop.example"}

connectors:
  - {name: shop, type: http-client, settings: {baseURL: "${SHOP_API}"}}

processors:
  - name: post
    type: rest
    settings: {connector: shop, method: POST, body: body, headers: {Idempotency-Key: vars.idempotencyKey}, as: answer}

flows:
  - name: order
    source: {type: http, settings: {path: /orders, methods: [POST], durable: true, correlationIdHeader: X-Order-Id}}
    process:
      - type: step
        name: reserve
        process: [{ref: post, name: hold, settings: {path: /reserve, as: reservation}}]
        compensate: [{ref: post, name: release, settings: {path: /release, body: vars.reservation}}]
      - {type: signal-link, signal: approval, key: body.id, choices: {Approve: "true", Refuse: "false"}}
      - type: step
        name: ask
        process: [{ref: post, name: mail, settings: {path: /mail, body: '{"order": body, "links": vars.links}'}}]
      - {type: wait-for, signal: approval, key: body.id, timeout: 72h, as: approved}
      - {type: if, condition: vars.approved != true, then: [{type: fail, message: '"the order was refused"'}]}
      - type: step
        name: charge
        process: [{ref: post, name: pay, settings: {path: /charge, as: payment}}]
        compensate: [{ref: post, name: refund, settings: {path: /refund, body: vars.payment}}]
      - {type: step, name: ship, process: [{ref: post, name: send, settings: {path: /ship}}]}

  - {name: links, source: {type: signal-links}, process: []}
