# An HTTP flow queues jobs, and a worker takes them. A job that keeps failing becomes a dead letter.
service:
  name: starter

queues:
  - subject: jobs
    maxReceives: 3

flows:
  - name: submit
    source:
      type: http
      settings: {path: /jobs, methods: [POST]}
    process:
      - type: validate
        rules:
          - expr: has(body.text) && type(body.text) == string
            message: text is needed
      - type: set-variable
        settings: {name: job, value: eventID}
      - type: queue-dispatch
        settings: {subject: jobs}
      - type: set-variable
        settings: {name: httpStatus, value: "202"}
      - type: set-payload
        settings: {value: '{"job": vars.job}'}

  - name: work
    source:
      type: queue
      settings: {subject: jobs}
    process:
      - type: set-payload
        name: count-words
        settings:
          value: '{"words": size(body.text.split(" ").filter(word, word != ""))}'
      - type: log
        settings: {message: '"counted " + string(body.words) + " words"'}
