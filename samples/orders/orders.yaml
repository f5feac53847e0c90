# An HTTP flow checks an order and hands it to two workers over SQS. A cron flow runs each morning.
service:
  name: orders

env:
  - name: CURRENCY
    default: EUR

flows:
  - name: orders-api
    source:
      type: http
      settings: {path: /orders, methods: [POST]}
    process:
      - type: validate
        rules:
          - expr: has(body.amount) && type(body.amount) == double && body.amount > 0
            message: amount must be above zero
      - type: set-variable
        settings: {name: id, value: 'vars.?id.orValue(eventID)'}
      - type: queue-dispatch
        name: to-billing
        settings: {subject: billing}
      - type: queue-dispatch
        name: to-shipping
        settings: {subject: shipping}
      - type: set-variable
        settings: {name: httpStatus, value: "202"}
      - type: set-payload
        settings:
          value: '{"id": vars.id, "status": "accepted"}'

  - name: billing
    source:
      type: queue
      settings: {subject: billing}
    process:
      - type: set-payload
        name: invoice
        settings:
          value: '{"order": vars.id, "net": body.amount, "tax": body.amount / 5, "currency": env.CURRENCY}'
      - type: log
        settings: {message: '"invoiced %s %s, with %s in tax".format([body.net, body.currency, body.tax])'}

  - name: shipping
    source:
      type: queue
      settings: {subject: shipping}
    process:
      - type: if
        name: large-order
        condition: body.amount >= 100
        then:
          - type: set-variable
            settings: {name: carrier, value: '"express"'}
        else:
          - type: set-variable
            settings: {name: carrier, value: '"post"'}
      - type: log
        settings: {message: '"shipping order " + vars.id + " by " + vars.carrier'}

  - name: daily-report
    source:
      type: cron
      settings:
        schedule: 0 30 6 * * MON-FRI
        payload: '{"at": now}'
    process:
      - type: log
        settings: {message: '"daily report for " + body.at'}
