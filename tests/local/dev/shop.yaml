# Twelve flows, of which checkout has thirty blocks.
service: {name: shop}

queues:
  - {subject: ledger, service: accounts}

flows:
  - name: checkout
    source: {type: http, settings: {path: /orders, methods: [POST]}}
    process:
      - type: validate
        name: check-order
        rules: [{expr: has(body.items) && size(body.items) > 0, message: an order needs items}]
      - {type: set-variable, name: start-total, settings: {name: total, value: "0"}}
      - type: foreach
        name: each-item
        items: body.items
        body:
          - {type: flow-ref, name: look-up-price, settings: {flow: pricing}}
          - type: if
            name: bulk
            condition: vars.item.count >= 10
            then: [{type: set-variable, name: bulk-discount, settings: {name: price, value: vars.price * 0.9}}]
          - {type: set-variable, name: add-up, settings: {name: total, value: vars.total + vars.price * vars.item.count}}
      - type: switch
        name: by-country
        cases:
          - when: body.country == "DE"
            process:
              - {type: set-variable, name: german-vat, settings: {name: vat, value: "0.19"}}
          - when: body.country == "CH"
            process:
              - {type: set-variable, name: swiss-vat, settings: {name: vat, value: "0.081"}}
              - {type: set-variable, name: needs-customs, settings: {name: customs, value: "true"}}
        default:
          - {type: set-variable, name: no-vat, settings: {name: vat, value: "0"}}
      - type: handle-errors
        name: try-coupon
        process:
          - {type: set-variable, name: read-coupon, settings: {name: rebate, value: body.coupon.amount}}
          - {type: set-variable, name: apply-coupon, settings: {name: total, value: vars.total - vars.rebate}}
        error:
          - {type: delete-variable, name: ignore-coupon, settings: {name: error}}
      - type: fork
        name: hand-over
        branches:
          - name: payment
            process:
              - {type: set-payload, name: payment-request, settings: {value: '{"amount": vars.total, "card": body.card}'}}
              - {type: queue-dispatch, name: to-payments, settings: {subject: '"payments"'}}
          - name: stock
            process:
              - {type: filter, name: not-digital, settings: {condition: "!has(body.digital)"}}
              - {type: queue-dispatch, name: to-warehouse, settings: {subject: '"stock"'}}
          - name: audit
            process:
              - {type: log, settings: {message: '"order " + eventID'}}
      - type: if
        name: large-order
        condition: vars.total > 500
        then: [{type: set-variable, name: express, settings: {name: carrier, value: '"express"'}}]
        else: [{type: set-variable, name: standard, settings: {name: carrier, value: '"post"'}}]
      - {type: set-variable, name: accepted, settings: {name: httpStatus, value: "202"}}
      - {type: set-payload, name: answer, settings: {value: '{"total": vars.total, "carrier": vars.carrier}'}}
    error:
      - {type: log, name: report, settings: {message: vars.error.message}}
      - {type: set-variable, name: bad-request, settings: {name: httpStatus, value: "400"}}
      - {type: set-payload, name: apologise, settings: {value: '{"error": "the order was not understood"}'}}

  - name: pricing
    process:
      - {type: set-variable, name: price, settings: {name: price, value: '{"tea": 4, "pot": 30}[vars.item.sku]'}}

  - name: order-status
    source: {type: http, settings: {path: "/orders/{id}", methods: [GET]}}
    process: [{type: set-payload, settings: {value: '{"id": vars.id}'}}]

  - name: refund
    source: {type: http, settings: {path: /refunds, methods: [POST]}}
    process: [{type: queue-dispatch, name: to-payments, settings: {subject: '"payments"'}}]

  - name: charge-card
    source: {type: queue, settings: {subject: payments}}
    process:
      - type: if
        name: declined
        condition: body.card == "expired"
        then: [{type: fail, name: refuse, settings: {message: '"the card has expired"'}}]
      - {type: publish-event, name: announce, settings: {subject: '"paid"'}}

  - name: reserve-stock
    source: {type: queue, settings: {subject: stock}}
    process: [{type: queue-dispatch, name: to-shipping, settings: {subject: '"shipping"'}}]

  - name: print-label
    source: {type: queue, settings: {subject: shipping}}
    process: [{type: log, settings: {message: '"label printed"'}}]

  - name: send-receipt
    source: {type: events, settings: {subject: paid}}
    process: [{type: log, settings: {message: '"receipt sent"'}}]

  - name: add-points
    source: {type: events, settings: {subject: paid}}
    process: [{type: log, settings: {message: '"points added"'}}]

  - name: close-day
    source: {type: cron, settings: {schedule: "0 0 0 29 2 *"}}
    process: [{type: queue-dispatch, name: to-accounts, settings: {subject: '"ledger"'}}]

  - name: restock
    source: {type: cron, settings: {schedule: "@every 6h"}}
    process: [{type: queue-dispatch, name: to-warehouse, settings: {subject: '"stock"'}}]

  - name: health
    source: {type: http, settings: {path: /health, methods: [GET]}}
    process: [{type: set-payload, settings: {value: '{"ok": true}'}}]
