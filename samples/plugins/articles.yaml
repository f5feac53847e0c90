# Uses blocks, a composite and a source that the project defines in plugins/.
#
#   pip install python-slugify
#   flowless test samples/plugins
service:
  name: articles

flows:
  - name: slug-api
    source:
      type: http
      settings: {path: /slugs, methods: [POST]}
    process:
      - type: timed
        as: tookMs
        process:
          - type: slugify
            text: body.title
            maxLength: 40
      - type: set-payload
        value: '{"slug": vars.slug, "tookMs": vars.tookMs}'

  # Under `flowless dev`, add lines such as {"title": "Hello"} to on-published.log in this folder.
  - name: on-published
    source:
      type: log-events
      settings: {group: /cms/published}
    process:
      - type: slugify
        text: body.title
      - type: cooldown
        key: vars.slug
        gap: 10m
      - type: log
        message: '"published /" + vars.slug'
