# Reserves stock for the shop service. The `allow` entry is the only grant between the two accounts.
service:
  name: fulfilment

env:
  - {name: SHOP_ACCOUNT, default: "111111111111"}

queues:
  - subject: reserve
    fifo: true
    visibilityTimeout: 12s   # after a crash, the next attempt comes while the shop still waits
    allow:
      - {account: "${SHOP_ACCOUNT}", service: shop}

flows:
  - name: reserve
    source:
      type: queue
      # A dead letter takes its customer's later orders with it, until they are redriven in order.
      settings: {subject: reserve, timeout: 5s, onDeadLetter: hold}
    process:
      # If the function dies after reserving and before replying, the next attempt finds the stored result.
      - type: dedupe
        name: once
        settings: {key: "[body.customerId, body.requestId]"}
        process:
          # Each customer may hold 10 of an article. A customer's messages never run side by side.
          - type: object-read
            settings: {key: '["held", body.customerId, body.sku]', as: held, default: "0"}
          - type: if
            condition: vars.held + body.count > 10
            then:
              - type: fail
                name: no-stock
                settings: {message: '"only " + string(10 - vars.held) + " of " + body.sku + " in stock"'}
          - type: object-write
            name: hold
            settings: {key: '["held", body.customerId, body.sku]', value: vars.held + body.count}
          - type: object-write
            name: keep-result
            settings:
              key: '["result", body.customerId, body.requestId]'
              value: '{"sku": body.sku, "reserved": body.count, "left": 10 - vars.held - body.count}'
        onDuplicate:
          - type: log
            settings: {message: '"request " + toJson(body.requestId) + " was already applied"'}
      - type: object-read
        name: result
        settings: {key: '["result", body.customerId, body.requestId]'}
