flow: sync
env: {CLIENT_SECRET: unused, DATABASE_URL: unused}
mocks:
  sync.fetch:
    cases:
      - when: vars.cursor == null
        body:
          next: second
          items:
            - {id: 9007199254740993, name: Ada, balance: 12.5}
            - {id: 2, name: Grace, balance: lots}
      - {when: vars.cursor == "second", body: {next: third, items: []}}
    default: {body: {items: [{id: 3, name: Edsger, balance: "12345678901234567.89"}]}}
  # A mock replaces the body, and paginate reads the next cursor from it.
  sync.warehouse:
    cases:
      - {when: body.next == "second", body: {next: second}}
      - {when: body.next == "third", body: {next: third}}
    default: {body: {next: null}}
cases:
  - name: loads every page, an empty one too, and then moves the watermark
    expect: {vars: {since: "1970-01-01T00:00:00Z"}}
    spies:
      sync.warehouse:
        count: 3
        records:
          - input: {body: {next: second, rows: [{id: 9007199254740993, name: Ada, balance: 12.5}]}}
          - input: {body: {next: third, rows: []}}
          - input: {that: ['body.rows[0].balance == "12345678901234567.89"']}
      sync.watermark: {count: 1}

  - name: a malformed row is rejected with its page and reason
    spies:
      sync.send:
        count: 1
        records:
          - input: {body: {page: 1, reason: no decimal balance, row: {id: 2, name: Grace, balance: lots}}}

  - name: the watermark stays when a write fails
    mocks:
      sync.warehouse: {default: {error: connection refused}}
    expect: {error: connection refused}
    spies:
      sync.watermark: {count: 0}

  - name: a repeated cursor fails the run
    mocks:
      sync.fetch: {default: {body: {next: second, items: []}}}
    expect: {error: has been used before}
