paths:
  /v1/builds:
    post:
      summary: Have a model build a web app, and feed its errors back until it is healthy
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/AgentSpec"
                - type: object
                  required: [description]
                  properties:
                    description: {type: string}
                    name: {type: string}
                    attachments: {type: array, description: As in a message.}
                    starter: {enum: [vite, python], default: vite}
                    fixes: {type: integer, minimum: 0, maximum: 100, default: 8}
                    browser: {type: boolean, default: true}
                    watch_s:
                      type: integer
                      minimum: 0
                      maximum: 3600
                      description: Once it is healthy, wait this long for visitors' errors.
                    wait: {type: boolean, description: Answer when the turn has ended.}
      responses:
        "200": {$ref: "#/components/responses/AgentMade"}
        "202": {$ref: "#/components/responses/AgentMade"}
    get:
      summary: List the tenant's builds, newest first
      parameters:
        - {name: state, in: query, schema: {enum: [idle, working, waiting]}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: cursor, in: query, schema: {type: string}}
      responses:
        "200":
          description: A page of them.
          content:
            application/json:
              schema:
                type: object
                required: [builds, next_cursor]
                properties:
                  builds: {type: array, items: {$ref: "#/components/schemas/Agent"}}
                  next_cursor: {type: [string, "null"]}
  /v1/builds/{agent}:
    get:
      summary: A build, with its preview and its errors
      responses:
        "200":
          description: The build.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Agent"
                  - type: object
                    required: [health, preview_url, app, errors]
                    properties:
                      health:
                        enum: [healthy, unhealthy, unknown]
                        description: As its last turn left it.
                      preview_url: {type: [string, "null"]}
                      app: {type: [object, "null"]}
                      errors:
                        type: array
                        description: Those of its last check, and those that the preview has met.
                        items:
                          type: object
                          required: [source, message, detail]
                          properties:
                            source: {enum: [build, server, browser, visitor, checks]}
                            message: {type: string}
                            detail: {type: string}
  /v1/builds/{agent}/messages:
    post:
      summary: Ask for a change; the model is also told of the build's errors
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/AgentMessage"
                - {type: object, properties: {wait: {type: boolean}}}
      responses:
        "200":
          description: "With `wait`, how the turn ended. With Accept: text/event-stream, its events."
          content:
            application/json: {schema: {$ref: "#/components/schemas/AgentOutcome"}}
            text/event-stream: {}
        "202": {description: "It is stored, as a message to any agent is."}
  /v1/builds/{agent}/deploy:
    post:
      summary: Deploy the files that its last turn found healthy
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [name], properties: {name: {type: string}}}
      responses:
        "200":
          description: The deploy, once the new release has the traffic.
          content: {application/json: {schema: {$ref: "#/components/schemas/Deploy"}}}
