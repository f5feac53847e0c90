# Uses every stored format. Its data is in release_*.json, so add flows, and leave these as they are.
service: {name: stored}

queues:
  - {subject: ordered, fifo: true}

processors:
  - {name: out, type: log, settings: {message: 'toJson([body])'}}
  # The data is written at 1800000000, and read a minute later.
  - name: down
    type: if
    settings: {condition: int(now) < 1800000030, then: [{type: fail, kind: intermittent}]}
  - name: broken
    type: if
    settings: {condition: int(now) < 1800000030, then: [{type: fail}]}

flows:
  - name: send
    process: [{type: queue-dispatch, subject: vars.to, groupId: '"g"'}]
  - name: send-once
    process: [{type: queue-dispatch, subject: '"sink"', deduplicationId: '"key"'}]
  - name: waiting
    source: {type: queue, settings: {subject: waiting}}
    process: [{type: set-payload, value: '[body, vars, correlationID]'}, {ref: out}]

  - name: relay
    source: {type: queue, settings: {subject: relay}}
    process:
      - {type: foreach, items: "[1]", body: [{type: queue-dispatch, subject: '"sink"'}]}
      - {type: retry, process: [{type: publish-event, subject: '"news"'}]}
      - {type: flow-ref, flow: callee, oneWay: true}
      - {ref: down}
      - {ref: out}
  - {name: sink, source: {type: queue, settings: {subject: sink}}, process: [{ref: out}]}
  - {name: listener, source: {type: events, settings: {subject: news}}, process: [{ref: out}]}
  - {name: callee, process: [{ref: out}]}

  - {name: picky, source: {type: queue, settings: {subject: picky}}, process: [{ref: broken}, {ref: out}]}
  - name: ordered
    source: {type: queue, settings: {subject: ordered, onDeadLetter: hold}}
    process: [{type: if, condition: body == "create", then: [{ref: broken}]}, {ref: out}]
  - name: durable
    source: {type: http, settings: {path: /in, methods: [POST], durable: true}}
    process: [{ref: out}]

  - name: route
    process: [{type: queue-dispatch, subject: '"stop"', replyTo: '"arrived"'}]
  - {name: stop, source: {type: queue, settings: {subject: stop}}, process: [{ref: down}]}
  - {name: arrived, source: {type: queue, settings: {subject: arrived}}, process: [{ref: out}]}

  - name: ask
    process: [{type: queue-dispatch, subject: '"answer"', awaitReply: true, deduplicationId: body}]
  - name: answer
    source: {type: queue, settings: {subject: answer}}
    process:
      - {type: if, condition: body == "refuse", then: [{type: fail, message: '"no stock"'}]}
      - {type: set-payload, value: int(now)}

  - name: patient
    source: {type: queue, settings: {subject: patient}}
    process:
      - {type: set-variable, settings: {name: began, value: int(now)}}
      - type: retry
        settings: {initialDelay: 5m, jitter: false}
        process:
          - {ref: down}
          - {type: set-payload, value: '[body, vars.began, vars.attempt, int(now) >= 1800000300]'}
      - {ref: out}
  - name: limited
    source: {type: queue, settings: {subject: limited}}
    process:
      - {type: throttle, limit: 1, interval: 10m, maxWait: 1h}
      - {type: set-payload, value: '[body, (int(now) - 1800000000) / 600]'}
      - {ref: out}

  - name: join
    process:
      - {type: split}
      - {type: if, condition: body == "late", then: [{ref: down}]}
      - {type: aggregate}
      - {type: set-payload, value: '[body, vars.note]'}
      - {ref: out}
  - {name: long, process: [{type: split}, {type: set-payload, value: vars.groupIndex}, {ref: out}]}
  - name: aborted
    process:
      - {type: split, onError: abort}
      - {type: if, condition: body == "late", then: [{ref: down}], else: [{ref: broken}]}
      - {ref: out}
  - name: batch
    process: [{type: aggregate, correlation: '"k"', completionSize: "3"}, {ref: out}]
  - name: fold
    process:
      - type: aggregate
        correlation: '"k"'
        strategy: expression
        expression: '(group.acc == null ? 0 : group.acc) + body'
        completionTimeout: 1h
      - {ref: out}
  - name: window
    process: [{type: aggregate, window: {size: 1h}}, {ref: out}]

  - name: order
    process:
      - {type: barrier, timeout: 1h, await: [{flow: pay, key: body.id, by: body}, {flow: pack, key: body.id, by: body}]}
      - {ref: out}
    error: [{type: set-payload, value: vars.error.message}, {ref: out}]
  - {name: pay, process: []}
  - {name: pack, process: []}

  - name: nightly
    source: {type: cron, settings: {schedule: "@daily"}}
    process:
      - type: paginate
        start: "1"
        next: 'vars.cursor < 3 ? vars.cursor + 1 : null'
        process:
          - {type: retry, initialDelay: 5m, process: [{type: if, condition: vars.page == 2, then: [{ref: down}]}]}
          - {type: set-payload, value: vars.cursor}
          - {ref: out}
  - name: export
    source: {type: queue, settings: {subject: export}}
    process:
      - type: paginate
        next: 'vars.page < 3 ? vars.page : null'
        process:
          - {type: if, condition: vars.page == 2, then: [{ref: broken}]}
          - {type: set-payload, value: '[vars.page, size(body)]'}
          - {ref: out}
  - name: hourly
    source: {type: cron, settings: {schedule: "@hourly", payload: '"tick"'}}
    process: [{ref: out}]

  - name: once
    source: {type: queue, settings: {subject: once}}
    process:
      - {type: dedupe, key: body, process: [{type: set-payload, value: int(now)}]}
      - {ref: down}
      - {ref: out}
  - name: write
    process:
      - {type: object-write, key: vars.key}
      - {type: object-write, key: vars.key, value: '"volatile"', volatile: true}
  - name: read
    process:
      - {type: object-read, key: vars.key, as: kept}
      - {type: object-read, key: vars.key, as: other, volatile: true}
      - {type: set-payload, value: '[vars.kept, vars.other]'}
  - name: cached
    process: [{type: cache-scope, key: vars.key, ttl: 1h, body: [{type: set-payload, value: body}]}]
