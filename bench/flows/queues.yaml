service: {name: bench}
flows:
  - name: send
    process:
      - {type: queue-dispatch, settings: {subject: '"work"'}}
  - name: ask
    process:
      - {type: queue-dispatch, settings: {subject: '"work"', awaitReply: true}}
  - name: work
    source: {type: queue, settings: {subject: work}}
    process:
      - type: validate
        rules:
          - {expr: has(body.count) && body.count > 0, message: count must be positive}
          - {expr: has(body.price), message: price is needed}
      - {type: set-payload, settings: {value: '{"total": body.price * body.count}'}}
