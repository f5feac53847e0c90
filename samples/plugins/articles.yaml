# Uses a block, a composite and a source that the project defines in plugins/.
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

  - name: on-published
    source:
      type: event-bus
      settings: {source: cms, detailType: ArticlePublished}
    process:
      - type: slugify
        text: body.title
      - type: log
        message: '"published /" + vars.slug'
