openapi: "3.1.0"
info:
  title: bothy API
  version: "1.0.0"
  description: >-
    Sandboxes for AI agents: the Cloudflare Sandbox bridge protocol, and more. In a path, {sandbox}
    is a sandbox's id or name. Each operation's x-runtime, which replies about sandboxes repeat in
    the header Bothy-Runtime, is linux if it starts a process, builtin if the sandbox does the work
    without one, and otherwise none.

paths:
  /health:
    get:
      summary: Whether the server can start sandboxes
      responses:
        "200": {$ref: "#/components/responses/Ok"}
        "503":
          description: It cannot.
          content:
            application/json:
              schema:
                type: object
                properties:
                  ok: {const: false}
                  errors: {type: array, items: {type: string}}
  /v1/openapi.json:
    get:
      summary: This document
      responses:
        "200":
          description: OpenAPI 3.1.0.
          content: {application/json: {schema: {type: object}}}
  /v1/openapi.html:
    get: &page
      summary: This document, as a page
      responses:
        "200":
          description: A page that loads nothing else.
          content: {text/html: {}}
  /v1/openapi:
    get: *page

components:
  securitySchemes:
    BearerAuth:
      type: http
      scheme: bearer
      description: An API key. Only the operator's key has the role `operator`.
    Password: {type: http, scheme: basic, description: "An API key as the password, for git."}
    Token: {type: apiKey, in: query, name: token, description: "An API key, for a browser."}
  parameters:
    Limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    Cursor: {name: cursor, in: query, schema: {type: string}, description: A page's next_cursor.}
  schemas:
    Error:
      type: object
      required: [error, code]
      properties:
        error: {type: string, description: A sentence that names the cause.}
        code: {type: string, examples: [invalid_request, not_found, capacity_exceeded]}
    NextCursor: {type: [string, "null"], description: Null on the last page.}
    Strings: {type: object, additionalProperties: {type: string}}
    Time: {type: string, format: date-time}
  responses:
    Ok:
      description: Done.
      content:
        application/json:
          schema: {type: object, required: [ok], properties: {ok: {const: true}}}
    Error:
      description: A failure. With 503, Retry-After says when to try again.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
