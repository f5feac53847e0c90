# Takes a payment provider's signed events, and hands each to a CRM that allows 10 calls a second and is
# often down. The provider has its answer as soon as the event is queued.
#
#   flowless test samples/webhook-intake
service:
  name: webhooks

aws:
  # Subscribe to this topic to hear of dead letters.
  resources: {OnCall: {Type: "AWS::SNS::Topic"}}
  alarms: {topic: {Ref: OnCall}, messageAge: 3h}

env:
  # Deployed functions read it from Parameter Store. Local runs take it from the environment.
  - {name: SECRET, from: "ssm:/webhooks/secret", default: local-secret}
  - {name: CRM_URL, default: "http://127.0.0.1:8099"}

connectors:
  - name: crm
    type: http-client
    settings: {baseURL: "${CRM_URL}", timeout: 10s}

flows:
  - name: intake
    source:
      type: http
      settings:
        path: /events
        methods: [POST]
        headers: [X-Signature]
        correlationIdHeader: X-Request-Id
        rawBodyVar: rawBody
        maxBodyBytes: 3000000
    process:
      - type: validate
        name: signature
        rejectStatus: 401
        rules:
          - expr: secureCompare(vars["X-Signature"], hexEncode(hmacSha256(env.SECRET, vars.rawBody)))
            message: the signature is wrong
          # The time is part of what is signed, so an old request cannot be played again.
          - expr: >-
              has(body.sentAt) && type(body.sentAt) == double
              && body.sentAt > int(now) - 300 && body.sentAt < int(now) + 300
            message: sentAt must be within five minutes of now
      - type: validate
        name: shape
        rules:
          - {expr: 'has(body.id) && type(body.id) == string && body.id.trim() != ""', message: the event needs an id}
      - {type: delete-variable, name: forget-text, settings: {name: rawBody}}
      - {type: delete-variable, name: forget-signature, settings: {name: X-Signature}}
      - type: dedupe
        name: once
        settings: {key: body.id, ttl: 72h}
        process:
          - type: queue-dispatch
            name: enqueue
            settings: {subject: events, deduplicationId: body.id}
        onDuplicate:
          - type: log
            settings: {message: '"event " + body.id + " came again"'}
      - {type: set-variable, settings: {name: httpStatus, value: "202"}}
      - {type: set-payload, settings: {value: '{"accepted": body.id}'}}
    error:
      # The provider sends again whatever was not accepted.
      - {type: set-variable, settings: {name: httpStatus, value: "503"}}
      - {type: set-payload, settings: {value: '{"error": "try again"}'}}

  - name: deliver
    source:
      type: queue
      settings: {subject: events}
    process:
      - type: retry
        name: persist
        settings: {maxAttempts: 8, initialDelay: 10s, maxDelay: 15m}
        process:
          - type: throttle
            settings: {key: '"crm"', limit: 10, interval: 1s, maxWait: 2h}
          - type: rest
            name: crm
            settings:
              connector: crm
              method: POST
              path: /payments
              headers: {Idempotency-Key: body.id}
              body: body
