service: {name: operated}
aws:
  alarms: {topic: "arn:aws:sns:us-east-1:111111111111:on-call"}
env:
  - {name: MARKER}
  - {name: FETCHED, from: "ssm:/operated/token"}
  - {name: CRM_URL}
connectors:
  - name: crm
    type: http-client
    settings:
      baseURL: ${CRM_URL}
      auth: {type: basic, username: shop, password: "${MARKER}"}
      headers: {X-Key: "${FETCHED}"}
queues:
  - {subject: audit, service: operated-audit, account: "222222222222"}
flows:
  - name: api
    source: {type: http, settings: {path: /orders, methods: [POST], correlationIdHeader: X-Id}}
    process:
      - {type: log, settings: {message: body.note}}
      - {type: queue-dispatch, name: to-billing, settings: {subject: '"billing"'}}
  - name: billing
    source: {type: queue, settings: {subject: billing}}
    process:
      - {type: queue-dispatch, name: to-audit, settings: {subject: '"audit"'}}
      - {type: set-payload, name: tax, settings: {value: body.amount / 5}}

  - name: leaky
    source: {type: http, settings: {path: /leak, methods: [POST]}}
    process:
      - {type: log, settings: {message: '"using " + env.MARKER + toJson([env.FETCHED])'}}
      - type: switch
        cases:
          - when: body.how == "echo"
            process: [{type: rest, settings: {connector: crm, path: /, query: {key: env.MARKER}}}]
          - when: body.how == "reply"
            process: [{type: queue-dispatch, settings: {subject: '"leak"', awaitReply: true}}]
          - when: body.how == "dead"
            process: [{type: queue-dispatch, settings: {subject: '"leak"'}}]
        default: [{type: set-payload, settings: {value: "body[env.MARKER]"}}]
    error:
      - {type: set-payload, settings: {value: vars.error.message}}
  - name: leaky-worker
    source: {type: queue, settings: {subject: leak}}
    process: [{type: fail, settings: {message: 'env.MARKER + " " + env.FETCHED'}}]

  - name: hook
    source: {type: http, settings: {path: "/hook/{secret}", methods: [POST], headers: [X-Api-Key]}}
    process:
      - {type: validate, rules: [{expr: 'secureCompare(vars.secret, vars.query.access_token)'}]}
      - {type: log, settings: {full: true, message: 'vars["X-Api-Key"] + " " + vars.secret'}}
      - {type: queue-dispatch, settings: {subject: '"pager"'}}
  - name: pager
    source: {type: queue, settings: {subject: pager}}
    process:
      - {type: paginate, start: '"/items/" + env.FETCHED', next: "null", process: [{type: fail}]}

  - name: sync
    aws: {alarms: {staleAfter: 26h}}
    source: {type: cron, settings: {schedule: "0 0 2 29 2 *"}}
    process:
      - type: paginate
        name: pages
        next: 'vars.page < 3 ? "page-" + string(vars.page + 1) : null'
        process: [{type: set-payload, settings: {value: "vars.page == 3 ? body.last : 0"}}]
