service: {name: connectors}
env:
  - {name: DSN, required: true}
  - {name: MODEL_URL, required: true}
  - {name: BROKER, required: true}
connectors:
  - {name: bedrock, type: llm-bedrock, settings: {model: "amazon.nova-lite-v1:0"}}
  - {name: anthropic, type: llm-anthropic, settings: {model: m, baseURL: "${MODEL_URL}"}}
  - {name: openai, type: llm-openai, settings: {model: m, baseURL: "${MODEL_URL}"}}
  - {name: cluster, type: kafka, settings: {brokers: ["${BROKER}"], tls: false}}
  - name: signed
    type: kafka
    settings:
      brokers: ["${BROKER}"]
      auth: {type: plain, secretArn: "arn:aws:secretsmanager:us-east-1:111111111111:secret:kafka-Ab12Cd"}
  - {name: db, type: database, settings: {driver: postgres, dsn: "${DSN}"}}
  - {name: rates, type: database, settings: {driver: sqlite, dsn: rates.db}}
  - {name: files, type: file, settings: {root: "s3://bench-files/data"}}
flows:
  - name: none
    source: {type: http, settings: {path: /none}}
    process:
      - {type: set-payload, value: '{"total": body.price * body.count}'}
  - name: python
    source: {type: http, settings: {path: /python}}
    process:
      - {type: python, function: pricing.total}
  - name: sqlite
    source: {type: http, settings: {path: /sqlite}}
    process:
      - {type: sql, connector: rates, query: "SELECT ? * ? AS total", args: [body.price, body.count], single: true}
  - name: postgres
    source: {type: http, settings: {path: /postgres}}
    process:
      - {type: sql, connector: db, query: "SELECT ? * ? AS total", args: [body.price, body.count], single: true}
  - name: aws-call
    source: {type: http, settings: {path: /aws-call}}
    process:
      - {type: aws-call, service: ssm, operation: GetParameter, params: {Name: '"rate"'}}
  - name: dynamodb-write
    source: {type: http, settings: {path: /dynamodb-write}}
    process:
      - {type: dynamodb-write, table: quotes, key: [count]}
  - name: file-read
    source: {type: http, settings: {path: /file-read}}
    process:
      - {type: file-read, connector: files, path: '"product.json"'}
  - name: file-write
    source: {type: http, settings: {path: /file-write}}
    process:
      - {type: file-write, connector: files, path: '"quote.json"'}
  - name: file-source
    source: {type: file, settings: {pattern: in/*.csv, format: csv}}
    process:
      - {type: set-payload, value: body.name}
  - name: bedrock
    source: {type: http, settings: {path: /bedrock}}
    process:
      - {type: ai-mapping, connector: bedrock, prompt: Give the total.}
  - name: anthropic
    source: {type: http, settings: {path: /anthropic}}
    process:
      - {type: ai-mapping, connector: anthropic, prompt: Give the total.}
  - name: schema
    source: {type: http, settings: {path: /schema}}
    process:
      - {type: ai-mapping, connector: anthropic, prompt: Give the total., outputSchema: {type: number}}
  - name: openai
    source: {type: http, settings: {path: /openai}}
    process:
      - {type: ai-mapping, connector: openai, prompt: Give the total.}
  - name: kafka-publish
    source: {type: http, settings: {path: /kafka-publish}}
    process:
      - {type: kafka-publish, connector: cluster, topic: '"quotes"'}
  - name: kafka-source
    source: {connector: signed, settings: {topic: quotes}}
    process:
      - {type: set-payload, value: '{"total": body.price * body.count}'}
