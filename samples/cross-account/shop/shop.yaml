# Takes orders, and has the fulfilment service, in another account, reserve their stock.
#
#   cd samples/cross-account
#   flowless invoke shop --with fulfilment --flow orders-api --data @order.json
service:
  name: shop

env:
  - {name: FULFILMENT_ACCOUNT, default: "222222222222"}

queues:
  - subject: reserve
    service: fulfilment
    account: ${FULFILMENT_ACCOUNT}
    fifo: true

flows:
  - name: orders-api
    source:
      type: http
      settings: {path: /orders, methods: [POST]}
    process:
      - type: validate
        rules:
          - expr: has(body.customerId) && has(body.requestId)
            message: customerId and requestId are needed
          - expr: has(body.sku) && has(body.count) && type(body.count) == double && body.count > 0
            message: sku and a count above zero are needed
      # One customer's orders apply in turn. A repeated request gets the first one's answer.
      - type: queue-dispatch
        name: reserve
        settings:
          subject: reserve
          awaitReply: true
          timeout: 20s
          groupId: body.customerId
          deduplicationId: body.requestId
    error:
      - type: set-variable
        settings:
          name: httpStatus
          value: 'vars.error.kind == "logical" ? 409 : vars.error.?status.orValue(503)'
      # The caller hears a refusal's reason. Other errors can name accounts and queues, so they stay in the log.
      - type: set-payload
        settings:
          value: >-
            {"error": vars.error.kind == "logical" ? vars.error.message
              : vars.httpStatus == 504 ? "no reply in time, so the outcome is unknown" : "try again later"}
