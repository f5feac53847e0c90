flow: work

inputs:
  job: {data: {text: one two three}}

cases:
  - name: counts the words
    input: job
    expect: {body: {words: 3}}

  - name: a submitted job reaches the worker
    deliver: true
    request: {path: /jobs, data: {text: one two}}
    expect: {status: 202}
    runs:
      work: {count: 1, records: [{output: {body: {words: 2}}}]}

  - name: a job that keeps failing becomes a dead letter
    message: job
    mocks:
      work.count-words: {default: {error: unavailable, kind: intermittent}}
    expect: {error: unavailable}
    deadLetters:
      jobs: {count: 1, records: [{attempts: 3}]}
