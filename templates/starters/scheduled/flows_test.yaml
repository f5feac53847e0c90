flow: report

cases:
  - name: reports on the day of the tick
    now: 2030-03-04T06:30:00Z
    tick: true
    expect:
      body: {day: 2030-03-04, status: all quiet}
