# Every night, copy the customers that changed since the last good run from a paged API:
# raw pages to S3, rows to DynamoDB and PostgreSQL (schema.sql). The run may take hours.
service: {name: nightly-sync}

env:
  - {name: API_URL, default: "https://api.example.com"}
  - {name: CLIENT_ID, default: nightly-sync}
  - {name: CLIENT_SECRET, required: true, from: "ssm:/nightly-sync/client-secret"}
  - {name: DATABASE_URL, required: true, from: "ssm:/nightly-sync/database-url"}
  - {name: ARCHIVE, default: "s3://customer-archive-{account}/pages"}
  - {name: TABLE, default: customers}

aws:
  stages:
    prod:
      # The subnets need a route to the API and to AWS: a NAT gateway.
      vpc: {subnets: [subnet-0123456789abcdef0], securityGroups: [sg-0123456789abcdef0]}
      alarms: {topic: "arn:aws:sns:eu-central-1:111111111111:on-call", staleAfter: 26h}

connectors:
  - name: api
    type: http-client
    settings:
      baseURL: ${API_URL}
      maxResponseBytes: 5242880
      auth:
        type: oauth2
        tokenURL: ${API_URL}/oauth/token
        clientID: ${CLIENT_ID}
        clientSecret: ${CLIENT_SECRET}
  - {name: archive, type: file, settings: {root: "${ARCHIVE}"}}
  - {name: warehouse, type: database, settings: {driver: postgres, dsn: "${DATABASE_URL}"}}

flows:
  - name: sync
    aws: {timeout: 15m, memory: 512}
    # 02:00 does not exist on the night that clocks go forward. The next run covers both days.
    source: {type: cron, settings: {schedule: "0 0 2 * * *", timezone: Europe/Berlin}}
    process:
      - {type: object-read, key: '"watermark"', as: since, default: '"1970-01-01T00:00:00Z"'}
      # A run that is resumed keeps the variables with which it began.
      - {type: set-variable, settings: {name: startedAt, value: string(now)}}
      - type: paginate
        name: pages
        next: body.next
        process:
          - type: retry
            maxAttempts: 5
            process:
              - type: rest-dynamic
                name: fetch
                connector: api
                method: GET
                path: '"/customers"'
                query: '{"since": vars.since, "limit": 500, ?"cursor": optional.ofNonZeroValue(vars.cursor)}'
          - type: file-write
            name: archive
            connector: archive
            path: 'vars.startedAt.replace(":", "") + "/" + string(vars.page) + ".json"'
          - type: set-payload
            name: check
            value: >-
              {"next": body.?next.orValue(null), "rows": body.items.map(row, {"row": row, "fault":
                type(row.?id.orValue(null)) != double ? "no numeric id"
                : type(row.?name.orValue(null)) != string ? "no name"
                : !toJson(row.?balance.orValue(null)).matches('^"?-?[0-9]+([.][0-9]+)?"?$') ? "no decimal balance"
                : ""})}
          - type: enrich
            name: reject
            body:
              - type: foreach
                items: body.rows.filter(each, each.fault != "")
                body:
                  - {type: set-payload, value: '{"page": vars.page, "reason": vars.item.fault, "row": vars.item.row}'}
                  - {type: queue-dispatch, name: send, subject: rejects}
          - type: set-payload
            value: '{"next": body.next, "rows": body.rows.map(each, each.fault == "", each.row)}'
          - {type: dynamodb-write, name: table, table: "${TABLE}", key: [id], items: body.rows}
          - type: sql
            name: warehouse
            connector: warehouse
            each: body.rows
            query: >-
              INSERT INTO customers (id, name, balance) VALUES ($1, $2, $3)
              ON CONFLICT (id) DO UPDATE SET name = excluded.name, balance = excluded.balance
            args: [row.id, row.name, row.balance]
            exec: true
            as: loaded
      - {type: object-write, name: watermark, key: '"watermark"', value: vars.startedAt}

  - name: rejects
    source: {type: queue, settings: {subject: rejects}}
    process:
      - {type: file-write, connector: archive, path: '"rejects/" + eventID + ".json"'}
