service: {name: contracts}
env: [{name: SECRET, default: bench-secret}]
flows:
  - name: plain
    source: {type: http, settings: {path: /plain, methods: [POST]}}
    process: [{type: set-payload, value: body.id}]
  - name: webhook
    source: {type: http, settings: {path: /webhook, methods: [POST]}}
    process:
      - {type: verify-webhook, provider: github, secret: env.SECRET}
      - {type: set-payload, value: body.id}
  - name: schema
    source:
      type: http
      settings:
        path: /schema
        methods: [POST]
        schema:
          type: object
          required: [id, lines]
          properties:
            id: {type: string, pattern: "^ord-[0-9]+$"}
            lines: {type: array, items: {required: [qty], properties: {qty: {type: integer, minimum: 1}}}}
    process: [{type: set-payload, value: body.id}]
