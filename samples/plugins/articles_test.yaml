flow: slug-api
cases:
  - name: makes a slug from any script
    input: {data: {title: "Привет, Wörld!"}}
    expect:
      that: ['body.slug == "privet-world"', "body.tookMs >= 0"]
  - name: a title with no letters fails
    input: {data: {title: "???"}}
    expect: {error: has no letters or digits}
