flow: quote-api

cases:
  - name: answers with the worker's price and audits it
    deliver: true
    input: {data: {sku: A7, count: 12}}
    expect:
      body: {sku: A7, total: 24}
      vars: {unitPrice: 2}
    runs:
      pricing: {count: 1}
      audit: {count: 1}

  - name: passes the worker's refusal on
    deliver: true
    input: {data: {sku: A7, count: 0}}
    expect:
      vars: {httpStatus: 422}
      that: ['body.error.endsWith("count must be at least 1")']
    runs:
      pricing: {count: 1}
      audit: {count: 0}

  - name: answers 504 when no worker replies
    input: {data: {sku: A7, count: 1}}
    expect:
      vars: {httpStatus: 504}
      that: ['body.error.contains("the outcome is unknown")']
