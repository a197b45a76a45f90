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
    get: &asset
      summary: A script, style sheet, font or icon of the page
      responses:
        "200":
          description: Its name holds its hash, so it may be cached for ever.
          content: {"*/*": {}}
  /:
    get:
      summary: The console's page
      description: A server that was built without npm answers 503, with a page that says what to run.
      responses:
        "200":
          description: It may frame previews, and loads nothing else from any other origin.
          content: {text/html: {}}
  /assets/{asset}:
    get: *asset
  /v1/identity:
    get:
      summary: Whose key this is
      responses:
        "200":
          description: Its tenant, and whether it is the server's own.
          content:
            application/json:
              schema:
                type: object
                required: [tenant, operator, key_id]
                properties:
                  tenant: {type: string}
                  operator: {type: boolean}
                  key_id: {type: string}
