service: {name: bench}
env:
  - {name: CATALOG_URL, required: true}
connectors:
  - {name: catalog, type: http-client, settings: {baseURL: "${CATALOG_URL}"}}
flows:
  - name: worker
    source: {type: queue, settings: {subject: work}}
    process:
      - {type: rest, settings: {connector: catalog, path: /products, query: {sku: body.sku}}}
      - type: set-payload
        settings: {value: '{"name": body.name, "price": body.price, "available": body.stock > 0}'}
