flow: on-published
now: 2027-03-01T06:00:00Z
cases:
  - name: a second edit of an article waits for its turn
    steps:
      - message: {data: {title: Hello}}
        expect: {that: ['now == timestamp("2027-03-01T06:00:00Z")']}
      - message: {data: {title: Another}}
        expect: {that: ['now == timestamp("2027-03-01T06:00:00Z")']}
      - message: {data: {title: Hello}, vars: {logStream: web-2}}
        expect:
          that: ['now >= timestamp("2027-03-01T06:10:00Z")', 'vars.logStream == "web-2"']
  - name: a title with no letters is a dead letter
    message: {data: {title: "???"}}
    expect: {error: has no letters or digits}
    deadLetters:
      "resume:on-published": {count: 1}
