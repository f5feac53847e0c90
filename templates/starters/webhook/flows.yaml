# Checks a provider's signature, queues each event once, and handles it after the answer has gone.
service:
  name: starter

env:
  - name: WEBHOOK_SECRET   # in .env, which git ignores
    required: true

flows:
  - name: intake
    source:
      type: http
      settings:
        path: /webhook
        methods: [POST]
        headers: [X-Signature]
        rawBodyVar: rawBody
    process:
      - type: validate
        name: signature
        rejectStatus: 401
        rules:
          - expr: secureCompare(vars["X-Signature"], hexEncode(hmacSha256(env.WEBHOOK_SECRET, vars.rawBody)))
            message: the signature is wrong
      - type: validate
        name: shape
        rules:
          - expr: has(body.id) && type(body.id) in [string, double] && string(body.id).trim() != ""
            message: the event needs an id
      - type: delete-variable
        settings: {name: rawBody}
      - type: dedupe
        settings: {key: body.id}
        process:
          - type: queue-dispatch
            name: enqueue
            settings: {subject: events}
        onDuplicate:
          - type: log
            settings: {message: '"event " + string(body.id) + " came again"'}
      - type: set-variable
        settings: {name: httpStatus, value: "202"}
      - type: set-payload
        settings: {value: '{"accepted": body.id}'}
    error:
      # The provider sends again whatever was not accepted.
      - type: set-variable
        settings: {name: httpStatus, value: "503"}
      - type: set-payload
        settings: {value: '{"error": "try again"}'}

  - name: handle
    source:
      type: queue
      settings: {subject: events}
    process:
      - type: log
        settings: {message: '"handling event " + string(body.id)'}
