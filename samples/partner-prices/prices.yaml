# A partner drops price lists as zipped XML or as Excel workbooks. Each row is checked, matched with the
# catalogue's XML API, and upserted to PostgreSQL (schema.sql). A CSV report says what became of each.
service: {name: partner-prices}
env:
  - {name: DROP, default: "s3://partner-drop-{account}"}
  - {name: API_URL, default: "https://catalogue.example.com"}
  - {name: CLIENT_SECRET, required: true, from: "ssm:/partner-prices/client-secret"}
  - {name: DATABASE_URL, required: true, from: "ssm:/partner-prices/database-url"}
connectors:
  - {name: drop, type: file, settings: {root: "${DROP}"}}
  - {name: db, type: database, settings: {driver: postgres, dsn: "${DATABASE_URL}"}}
  - name: catalogue
    type: http-client
    settings:
      baseURL: ${API_URL}
      auth: {type: oauth2, tokenURL: "${API_URL}/oauth/token", clientID: prices, clientSecret: "${CLIENT_SECRET}", params: {audience: catalogue}}
flows:
  - name: xml
    source: {type: file, settings: {pattern: in/*.zip, format: xml, recordPath: prices/item, batchSize: 500, moveTo: done/}}
    process:
      - {type: set-payload, value: 'body.map(item, {"sku": item[?"@sku"].orValue(null), "price": item.?price.orValue(null)})'}
      - {type: flow-ref, flow: load}
  - name: excel
    source: {type: file, settings: {pattern: in/*.xlsx, format: xlsx, totalsRow: skip, batchSize: 500, moveTo: done/}}
    process:
      - {type: set-payload, value: 'body.map(row, {"sku": row.SKU == null ? null : string(row.SKU), "price": row.Price})'}
      - {type: flow-ref, flow: load}
  - name: load
    process:
      - type: set-payload
        name: check
        value: >-
          body.map(row, {"sku": row.sku, "price": row.price, "fault": row.sku in [null, ""] ? "no SKU"
            : toJson(row.price).matches('^"?[0-9]+([.][0-9]+)?"?$') ? "" : "not a price"})
      - type: rest
        name: match
        connector: catalogue
        method: POST
        path: /articles/match
        body: 'toXml({"match": {"sku": body.map(row, row.fault == "", row.sku)}})'
        format: xml
        formatOptions: {lists: [articles/article]}
        as: found
      - {type: set-variable, settings: {name: ids, value: 'vars.found.articles.article.transformMapEntry(i, a, {a["@sku"]: a["@id"]})'}}
      - type: set-payload
        value: >-
          body.map(row, {"sku": row.sku, "price": row.price,
            "result": row.fault != "" ? row.fault : row.sku in vars.ids ? "loaded" : "unknown SKU"})
      - type: sql
        name: upsert
        connector: db
        each: body.filter(row, row.result == "loaded")
        query: INSERT INTO prices (article, price) VALUES ($1, $2) ON CONFLICT (article) DO UPDATE SET price = excluded.price
        args: ["vars.ids[row.sku]", row.price]
        exec: true
        as: upserted
      - {type: file-write, name: report, connector: drop, path: '"reports/" + vars.filePath + "/" + eventID + ".csv"', columns: [sku, price, result]}
