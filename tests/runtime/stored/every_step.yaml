# Each flow sends to `sink` before, inside and after its waits. The upgrade can come at any step.
service: {name: stored}
connectors: [{name: files, type: file, settings: {root: "s3://box/data", localRoot: files}}]

processors:
  - {name: tell, type: queue-dispatch, settings: {subject: '"sink"'}}
  - name: down-once
    type: if
    settings: {condition: vars.attempt < 2, then: [{type: fail, kind: intermittent}]}

flows:
  - {name: sink, source: {type: queue, settings: {subject: sink}}, process: [{type: log, name: got, message: 'toJson([body])'}]}
  - name: patient
    source: {type: queue, settings: {subject: patient}}
    process:
      - {ref: tell}
      - type: if
        condition: "true"
        then:
          - {type: set-payload, value: '"in if"'}
          - {ref: tell}
          - {type: flow-ref, flow: tries}
      - {type: set-payload, value: '"after retry"'}
      - {ref: tell}
  - name: tries
    process:
      - {type: retry, initialDelay: 1m, process: [{type: set-payload, value: '"in retry"'}, {ref: tell}, {ref: down-once}]}
  - name: join
    source: {type: queue, settings: {subject: join}}
    process:
      - {type: split}
      - {ref: tell}
      - {type: filter, condition: body != "skipped"}
      - {type: aggregate}
      - {ref: tell}
  - name: order
    source: {type: queue, settings: {subject: order}}
    process:
      - {type: queue-dispatch, subject: '"pay"'}
      - {type: barrier, timeout: 24h, await: [{flow: pay, key: body, by: body}]}
      - {ref: tell}
  - {name: pay, source: {type: queue, settings: {subject: pay}}, process: []}
  - name: export
    source: {type: queue, settings: {subject: export}}
    process:
      - type: paginate
        key: body
        reserve: 1h
        next: 'vars.page < 2 ? vars.page : null'
        process:
          - {type: set-payload, value: '"page " + string(vars.page)'}
          - {ref: tell}
          - {type: retry, initialDelay: 1m, process: [{ref: down-once}]}
      - {ref: tell}
  - name: rows
    source: {type: file, settings: {format: lines}}
    process: [{ref: tell}]
