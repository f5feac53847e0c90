service:
  name: starter

env:
  - name: GREETING
    default: Hello

flows:
  - name: hello
    source:
      type: http
      settings: {path: "/hello/{name}", methods: [GET]}
    process:
      - type: set-payload
        settings:
          value: '{"message": env.GREETING + ", " + vars.name + "!"}'

  - name: quote
    source:
      type: http
      settings: {path: /quotes, methods: [POST]}
    process:
      - type: validate
        rules:
          - expr: type(body) == map && has(body.count) && body.count > 0
            message: count must be above zero
      - type: set-payload
        name: price
        settings:
          value: '{"count": body.count, "total": body.count * 2.5}'
