service: {name: till}

env: [{name: RATES_URL}, {name: RATES_KEY}]

connectors:
  - name: rates
    type: http-client
    settings: {baseURL: "${RATES_URL}", headers: {X-Partner: "${RATES_KEY}"}}

queues:
  - {subject: parcels, fifo: true}

flows:
  - name: orders
    source: {type: http, settings: {path: /orders, methods: [POST], headers: [Authorization]}}
    process:
      - type: validate
        name: check
        rules: [{expr: has(body.amount), message: an order needs an amount}]
      - type: rest
        name: get-rate
        settings: {connector: rates, method: POST, path: /rate, body: '{"note": body.?note.orValue("")}', as: rate}
      - type: log
        name: announce
        settings: {message: '"pricing " + body.?note.orValue("an order")'}
      - type: set-payload
        name: add-up
        settings:
          value: '{"total": body.amount * vars.rate.factor + body.shipping.fee, "id": eventID}'

  - name: sum
    source: {type: http, settings: {path: /sum, methods: [POST]}}
    process:
      - type: foreach
        name: each
        items: body.numbers
        mode: map
        body: [{type: set-payload, name: double, settings: {value: vars.item * 2}}]

  - name: door
    source: {type: http, settings: {path: /door, methods: [GET]}}
    process:
      - {type: set-variable, settings: {name: httpStatus, value: "401"}}
      - {type: set-payload, settings: {value: '{"error": "who are you?"}'}}

  - name: sign-up
    source:
      type: http
      settings:
        path: /people
        schema:
          required: [email, age, tags]
          properties:
            email: {type: string, format: email}
            age: {type: integer, minimum: 18}
            tags: {type: array, minItems: 2, items: {enum: [new, old]}}
    process: [{type: log}]

  - name: pack
    source: {type: queue, settings: {subject: boxes}}
    process:
      - type: validate
        name: weigh
        rules: [{expr: body.kilos < 30, message: too heavy}]
      - {type: log, settings: {message: '"packed " + string(body.kilos) + " with " + string(size(body.?password.orValue("")))'}}

  - name: ship
    source: {type: queue, settings: {subject: parcels}}
    process: [{type: log, settings: {message: '"shipped"'}}]

  - name: approve
    source: {type: http, settings: {path: /expenses, methods: [POST]}}
    process:
      - {type: wait-for, name: ask, signal: approval, key: body.id, timeout: 72h, as: decision}
      - {type: delay, name: cool-off, for: 24h}
      - {type: set-payload, name: decide, settings: {value: '{"paid": vars.decision}'}}
