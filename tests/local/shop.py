"""The service that the tests of `invoke` and `test` run."""

SHOP = """
service: {name: shop}
env:
  - {name: RATE, default: "2"}
queues:
  - {subject: work, maxReceives: 3}
processors:
  - {name: stamp, type: set-variable, settings: {name: stamped, value: "true"}}
flows:
  - name: quote
    source:
      type: http
      settings: {path: "/quote/{sku}", methods: [POST], headers: [X-Org], responseHeaders: [X-Org]}
    process:
      - type: validate
        rules: [{expr: body.qty > 0, message: qty is needed}]
      - ref: stamp
      - type: if
        name: gate
        condition: body.qty >= 10
        then:
          - {type: set-variable, name: discount, settings: {name: off, value: "1"}}
      - {type: set-payload, name: price, settings: {value: '{"total": body.qty * int(env.RATE)}'}}
    error:
      - {type: set-variable, name: sorry, settings: {name: httpStatus, value: "503"}}
  - name: echo
    process:
      - {type: filter, name: keep, settings: {condition: '!has(vars.drop)'}}
      - {type: set-variable, name: v1.2, settings: {name: seen, value: "true"}}
  - name: each
    process:
      - type: foreach
        items: body
        mode: map
        body:
          - {type: set-payload, name: half, settings: {value: vars.item / 2}}
  - name: both
    process:
      - type: fork
        branches:
          - name: left
            process:
              - {type: set-payload, settings: {value: '"left"'}}
              - {type: set-variable, settings: {name: a, value: "1"}}
              - {type: set-variable, settings: {name: b, value: "2"}}
          - process:
              - {type: set-payload, name: slow, settings: {value: 'size(lists.range(50000).map(n, n * n))'}}
              - {type: flow-ref, settings: {flow: echo}}
      - {type: set-payload, name: after, settings: {value: '"after"'}}
  - name: send
    process:
      - {type: queue-dispatch, settings: {subject: '"work"'}}
  - name: later
    process:
      - {type: flow-ref, settings: {flow: each, oneWay: true}}
  - name: worker
    source: {type: queue, settings: {subject: work}}
    process:
      - {type: set-payload, name: double, settings: {value: body.n * 2}}
  - name: count
    process:
      - {type: object-read, settings: {key: '"n"', default: "0"}}
      - {type: set-payload, settings: {value: body + 1}}
      - {type: object-write, settings: {key: '"n"'}}
  - name: nightly
    source: {type: cron, settings: {schedule: 0 0 2 * * *, payload: now}}
    process:
      - {type: log}
"""
