flow: xml
env: {CLIENT_SECRET: unused, DATABASE_URL: unused}
mocks:
  load.match:
    default: {vars: {found: {articles: {article: [{"@sku": A1, "@id": "1"}, {"@sku": "1002", "@id": "2"}]}}}}
  load.upsert: {default: {vars: {upserted: {}}}}
cases:
  - name: each XML item is loaded, or reported with its reason
    input:
      vars: {filePath: in/march.zip}
      data:
        - {"@sku": A1, price: "12.50"}
        - {"@sku": Z9, price: "1"}
        - {"@sku": "1002", price: on request}
        - {price: "3"}
    spies:
      load.report:
        count: 1
        records:
          - input:
              body:
                - {sku: A1, price: "12.50", result: loaded}
                - {sku: Z9, price: "1", result: unknown SKU}
                - {sku: "1002", price: on request, result: not a price}
                - {sku: null, price: "3", result: no SKU}

  - name: a workbook's SKU may be a number, and its price may be empty
    flow: excel
    input: {vars: {filePath: in/march.xlsx}, data: [{SKU: 1002, Price: 3.5}, {SKU: A1, Price: null}]}
    spies:
      load.report:
        records:
          - input: {body: [{sku: "1002", price: 3.5, result: loaded}, {sku: A1, price: null, result: not a price}]}

  - name: no report is written when the database fails
    input: {vars: {filePath: in/march.zip}, data: [{"@sku": A1, price: "1"}]}
    mocks:
      load.upsert: {default: {error: connection refused}}
    expect: {error: connection refused}
    spies:
      load.report: {count: 0}
