paths:
  /v1/repairs:
    post:
      summary: Repair a task's code
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [files]
              properties:
                files:
                  type: array
                  description: The task's directory, with its repair.yaml.
                  items:
                    type: object
                    required: [path, content]
                    properties:
                      path: {type: string}
                      content: {type: string}
                      encoding: {enum: [utf-8, base64], default: utf-8}
                      executable: {type: boolean}
                model: {type: string, examples: [builtin/search]}
                attempts: {type: integer, minimum: 1, maximum: 20, default: 3}
                check: {type: boolean, description: Only evaluate the code as it is.}
      responses:
        "200":
          description: >-
            The report, whatever its status. With Accept: text/event-stream, `progress` events and
            then one `report`.
          content:
            application/json: {schema: {type: object}}
            text/event-stream: {}
