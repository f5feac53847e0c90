# Has a model summarize each support ticket from a Kafka topic, and warns of the urgent ones.
#
#   flowless test samples/ticket-triage
service: {name: ticket-triage}

env:
  - {name: CLUSTER_ARN, default: "arn:aws:kafka:us-east-1:111111111111:cluster/support/0000-1"}

connectors:
  - {name: model, type: llm-bedrock, settings: {model: "us.amazon.nova-lite-v1:0"}}
  - {name: cluster, type: kafka, settings: {clusterArn: "${CLUSTER_ARN}", auth: {type: iam}}}

flows:
  - name: triage
    source: {type: kafka, settings: {topic: tickets}}
    process:
      - type: ai-mapping
        name: summarize
        settings:
          connector: model
          prompt: Summarize this support ticket in one sentence, and say whether the customer is unable to work.
          outputSchema:
            type: object
            required: [summary, urgent]
            properties: {summary: {type: string}, urgent: {type: boolean}}
      - type: if
        condition: body.urgent
        then:
          - {type: log, name: alert, settings: {level: warn, message: '"urgent: " + body.summary'}}
      - {type: object-write, name: keep, settings: {key: '"ticket/" + vars.kafkaKey'}}
