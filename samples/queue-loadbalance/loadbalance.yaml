# One HTTP flow in front of two kinds of worker. It waits for a price, and does not wait for the audit.
#
#   flowless invoke samples/queue-loadbalance --flow quote-api --data '{"sku": "A7", "count": 12}'
service:
  name: loadbalance

flows:
  - name: quote-api
    source:
      type: http
      settings: {path: /quotes, methods: [POST]}
    process:
      - type: validate
        rules:
          - {expr: has(body.sku) && type(body.sku) == string, message: sku is needed}
          - {expr: has(body.count) && type(body.count) == double, message: count must be a number}
      - type: queue-dispatch
        name: ask-price
        settings: {subject: pricing, awaitReply: true, timeout: 10s}
      - type: queue-dispatch
        name: to-audit
        settings: {subject: audit}
    error:
      # A worker's logical failure arrives at once. A timeout has status 504.
      - type: set-variable
        settings:
          name: httpStatus
          value: 'vars.error.kind == "logical" ? 422 : vars.error.?status.orValue(503)'
      # The caller hears a refusal's reason. Other errors can name accounts and queues, so they stay in the log.
      - type: set-payload
        settings:
          value: >-
            {"error": vars.error.kind == "logical" ? vars.error.message
              : vars.httpStatus == 504 ? "no reply in time, so the outcome is unknown" : "try again later"}

  # Up to 20 invocations take requests from the one queue. Each request goes to one of them.
  - name: pricing
    source:
      type: queue
      settings: {subject: pricing, listeners: 20, timeout: 5s}
    process:
      - type: if
        condition: body.count < 1
        then:
          - type: fail
            settings: {message: '"count must be at least 1"'}
      - type: set-variable
        settings: {name: unitPrice, value: 'body.count >= 10 ? 2 : 2.5'}
      - type: set-payload
        settings:
          value: '{"sku": body.sku, "total": body.count * vars.unitPrice}'

  # Writing a line twice does no harm, so this worker does without the inbox.
  - name: audit
    source:
      type: queue
      settings: {subject: audit, listeners: 2, delivery: at-least-once}
    process:
      - type: log
        settings: {message: '"quoted " + string(body.total) + " for " + body.sku'}
