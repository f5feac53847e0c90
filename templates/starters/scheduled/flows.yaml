service:
  name: starter

flows:
  - name: report
    source:
      type: cron
      settings:
        # second, minute, hour, day of month, month, day of week; in UTC
        schedule: 0 30 6 * * MON-FRI
        payload: '{"at": now}'
    process:
      - type: set-payload
        name: summarise
        settings:
          value: '{"day": body.at.substring(0, 10), "status": "all quiet"}'
      - type: log
        settings: {message: '"report for " + body.day + ": " + body.status'}
