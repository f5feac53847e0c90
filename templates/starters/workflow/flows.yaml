# An order is reserved, approved by a person, charged and shipped. If it cannot be, what was done is undone.
# Put your own calls in place of the logs, and give each `vars.idempotencyKey`.
service:
  name: starter

flows:
  - name: order
    source: {type: http, settings: {path: /orders, methods: [POST], durable: true}}
    process:
      - type: step
        name: reserve
        process: [{type: log, name: hold, message: '"reserved " + body.id'}]
        compensate: [{type: log, name: release, message: '"released " + body.id'}]
      - {type: signal-link, signal: approval, key: body.id, choices: {Approve: "true", Refuse: "false"}}
      - type: step
        name: ask
        process: [{type: log, name: mail, message: '"approve at " + vars.links.Approve + " or refuse at " + vars.links.Refuse'}]
      - {type: wait-for, signal: approval, key: body.id, timeout: 72h, as: approved}
      - {type: if, condition: vars.approved != true, then: [{type: fail, message: '"the order was refused"'}]}
      - type: step
        name: charge
        process: [{type: log, name: pay, message: '"charged " + body.id'}]
        compensate: [{type: log, name: refund, message: '"refunded " + body.id'}]
      - {type: step, name: ship, process: [{type: log, name: send, message: '"shipped " + body.id'}]}

  - {name: links, source: {type: signal-links}, process: []}
