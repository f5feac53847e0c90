"""A sender and a worker, which fails as the message tells it to."""

WORKER = """
      - name: worker
        source: {type: queue, settings: {subject: work, SOURCE}}
        process:
          - type: switch
            name: check
            cases:
              - when: body.?fail.orValue("") == "logical"
                process: [{type: fail, message: '"bad order"'}]
              - when: body.?fail.orValue("") == "passing"
                process: [{type: fail, message: '"not now"', kind: intermittent, retryAfter: body.?after.orValue(null)}]
"""
SENDER = """
    flows:
      - name: sender
        process: [{type: queue-dispatch, subject: '"work"', DISPATCH}]
"""


def service(source="", dispatch="", queue=""):
    entry = f"    queues: [{{subject: work, {queue}}}]\n" if queue else ""
    return (SENDER + WORKER).replace("SOURCE", source).replace("DISPATCH", dispatch) + entry
