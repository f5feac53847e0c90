service: {name: kept}
aws:
  tags: {team: pay}
  alarms: {topic: "arn:aws:sns:us-east-1:111111111111:on-call", failures: 0, messageAge: 0}
  domain: {name: api.example.com, certificate: "arn:aws:acm:us-east-1:111111111111:certificate/0f"}
env: [{name: KEY}]
connectors:
  - {name: cluster, type: kafka, settings: {clusterArn: "arn:aws:kafka:us-east-1:111111111111:cluster/main/a-1"}}
  - {name: drop, type: file, settings: {root: "s3://kept-drop/in"}}
queues:
  - {subject: ordered, fifo: true, allow: [{account: "222222222222", service: shop}]}
  - {subject: legacy, arn: "arn:aws:sqs:us-east-1:333333333333:legacy"}
  - {subject: far, service: other, account: "222222222222", region: eu-west-1, stage: prod, fifo: true}
flows:
  - name: api
    source: {type: http, settings: {path: "/orders/{id}", methods: [POST]}}
    process:
      - {type: log, message: env.KEY}
      - {type: queue-dispatch, subject: '"far"', groupId: vars.id, awaitReply: true}
      - {type: publish-event, subject: '"placed"'}
      - {type: publish-event, subject: '"paid"'}
      - {type: flow-ref, flow: callee, oneWay: true}
  - {name: callee, process: []}
  - {name: in-turn, source: {type: queue, settings: {subject: ordered}}, process: []}
  - {name: importer, source: {type: queue, settings: {subject: legacy}}, process: []}
  - {name: "Größe & Maß", source: {type: queue, settings: {subject: "a very long subject, with spaces and ünïcode, that no queue could be named after"}}, process: []}
  - {name: mailer, source: {type: events, settings: {subject: placed}}, process: []}
  - {name: ledger, workers: 1, source: {type: events, settings: {subject: paid}}, process: []}
  - {name: reader, source: {type: kafka, settings: {topic: orders}}, process: []}
  - {name: loader, source: {connector: drop, type: file, settings: {pattern: "*.csv", format: csv}}, process: []}
  - name: sync
    source: {type: cron, settings: {schedule: "@daily"}}
    process: [{type: paginate, name: pages, next: body.next, process: [{type: log}]}]
