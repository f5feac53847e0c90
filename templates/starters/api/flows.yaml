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
          # In CEL every JSON number is a double.
          - expr: has(body.count) && type(body.count) == double && body.count > 0
            message: count must be a number above zero
      - type: set-payload
        name: price
        settings:
          value: '{"count": body.count, "total": body.count * 2.5}'
