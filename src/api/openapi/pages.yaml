paths:
  /lab:
    get: &bench
      summary: The bench's page
      description: A server that was built without npm answers 503, with a page that says what to run.
      responses:
        "200":
          description: It loads nothing from any other origin.
          content: {text/html: {}}
  /lab/:
    get: *bench
  /lab/assets/{asset}:
    get:
      summary: A script, style sheet, font or icon of the page
      responses:
        "200":
          description: Its name holds its hash, so it may be cached for ever.
          content: {"*/*": {}}
