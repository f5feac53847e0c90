service: {name: bench}
env:
  - {name: DSN, required: true}
connectors:
  - {name: files, type: file, settings: {root: "s3://files/data"}}
  - {name: db, type: database, settings: {driver: postgres, dsn: "${DSN}"}}
processors:
  - name: reshape
    type: set-payload
    settings:
      value: |
        body.map(row, {
          "id": int(row.id),
          "sku": row.sku.upperAscii(),
          "customer": row.first + " " + row.last,
          "quantity": int(row.quantity),
          "total": double(row.price) * double(row.quantity),
          "day": row.day
        })
flows:
  - name: postgres
    source: {connector: files, type: file, settings: {pattern: in/*.csv, format: csv, batchSize: 1000}}
    process:
      - ref: reshape
      - type: sql
        connector: db
        query: INSERT INTO orders (id, sku, customer, quantity, total, day) VALUES ($1, $2, $3, $4, $5, $6)
        each: body
        args: [row.id, row.sku, row.customer, row.quantity, row.total, row.day]
        exec: true
  - name: s3
    source: {connector: files, type: file, settings: {pattern: in/*.csv, format: csv, batchSize: 10000}}
    process:
      - ref: reshape
      - {type: file-write, connector: files, path: '"out/" + string(vars.fileLine) + ".jsonl"'}
