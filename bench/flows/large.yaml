service: {name: large}
flows:
  - name: ten-blocks
    source: {type: http, settings: {path: /ten-blocks, methods: [POST], maxBodyBytes: 6000000}}
    process:
      - type: validate
        rules: [{expr: has(body.items) && size(body.items) > 0, message: no items}]
      - {type: set-variable, settings: {name: count, value: size(body.items)}}
      - {type: set-variable, settings: {name: original, value: body}}
      - type: if
        condition: vars.count > 10
        then:
          process: [{type: set-variable, settings: {name: tier, value: '"bulk"'}}]
      - type: handle-errors
        process: [{type: set-variable, settings: {name: first, value: "body.items[0].sku"}}]
        error: [{type: set-variable, settings: {name: first, value: '""'}}]
      - {type: flow-ref, settings: {flow: wrap}}
      - {type: delete-variable, settings: {name: original}}

  - name: wrap
    process:
      - {type: set-payload, settings: {value: '{"items": body.items, "count": vars.count}'}}

  - name: map
    source: {type: http, settings: {path: /map, methods: [POST], maxBodyBytes: 6000000}}
    process:
      - type: foreach
        mode: map
        items: body.items
        body:
          process:
            - {type: set-payload, settings: {value: '{"total": vars.item.price * vars.item.count}'}}
