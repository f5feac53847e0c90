service: {name: bench}
env:
  - {name: CATALOG_URL, required: true}
connectors:
  - {name: catalog, type: http-client, settings: {baseURL: "${CATALOG_URL}"}}
flows:
  - name: totals
    source: {type: http, settings: {path: /totals, methods: [POST]}}
    process:
      - type: validate
        rules: [{expr: "body.items.all(item, item.count > 0 && item.sku.startsWith('A'))"}]
      - type: set-payload
        value: |
          {
            "count": sum(body.items.map(item, item.count)),
            "dear": body.items.filter(item, item.price > 50).map(item, item.sku)
          }
  - name: loop
    source: {type: http, settings: {path: /loop, methods: [POST]}}
    process:
      - type: foreach
        items: body.items
        mode: map
        body:
          - type: if
            condition: vars.item.price > 50
            then: [{type: set-variable, settings: {name: tier, value: '"gold"'}}]
            else: [{type: set-variable, settings: {name: tier, value: '"plain"'}}]
          - {type: set-payload, value: '{"sku": vars.item.sku, "tier": vars.tier}'}
  - name: stamp
    source: {type: http, settings: {path: /stamp, methods: [POST]}}
    process:
      - {type: set-payload, value: '{"items": body.items, "seen": true}'}
  - name: export
    source: {type: http, settings: {path: /export, methods: [POST]}}
    process:
      - {type: set-payload, value: '{"csv": toCsv(body.items)}'}
  - name: lookups
    source: {type: http, settings: {path: /lookups, methods: [POST]}}
    process:
      - type: foreach
        items: body.items
        mode: map
        concurrency: 10
        body:
          - {type: rest, connector: catalog, path: /products, query: {sku: vars.item.sku}}
          - {type: set-payload, value: body.stock}
  - name: store
    source: {type: http, settings: {path: /store, methods: [POST]}}
    process:
      - {type: dynamodb-write, table: stock, key: [sku], items: body.items}
      - {type: set-payload, value: size(body.items)}
  - name: scatter
    source: {type: http, settings: {path: /scatter, methods: [POST]}}
    process:
      - type: foreach
        items: body.items
        mode: map
        concurrency: 10
        body:
          - {type: set-payload, value: vars.item}
          - {type: queue-dispatch, subject: '"items"'}
      - {type: set-payload, value: size(body)}
  - name: take
    source: {type: queue, settings: {subject: items}}
    process: []
