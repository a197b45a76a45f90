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
  /v1/signin:
    post:
      summary: Exchange a key, or a link's token, for a session
      description: Either is the bearer token. A link is used up. A session is refused.
      responses:
        "200":
          description: A token that stands for the key for 12 hours.
          content:
            application/json:
              schema:
                type: object
                required: [token, expires_at]
                properties:
                  token: {type: string}
                  expires_at: {type: string, format: date-time}
    delete:
      summary: End the session that is the bearer token
      responses:
        "204": {description: Its streams and terminals have been cut.}
  /v1/signin/links:
    post:
      summary: Make a link that signs in to the console once, with this key's rights
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                expires_s: {type: integer, minimum: 1, maximum: 86400, default: 900}
      responses:
        "200":
          description: The link is the server's origin and then `path`.
          content:
            application/json:
              schema:
                type: object
                required: [token, path, expires_at]
                properties:
                  token: {type: string}
                  path: {type: string}
                  expires_at: {type: string, format: date-time}
