paths:
  /v1/sandbox/{sandbox}/code:
    post:
      summary: Run code in a context that keeps its variables
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [code]
              properties:
                code: {type: string}
                language: {$ref: "#/components/schemas/CodeLanguage"}
                context: {type: string, description: "Instead of the language's default context."}
                env: {$ref: "#/components/schemas/Strings"}
                timeout_ms: {type: integer, description: Until it is interrupted; 0 for never.}
                stream: {type: boolean}
      responses:
        "200":
          description: What the code did, also if it failed.
          content:
            application/json:
              schema:
                type: object
                required: [context, execution_count, stdout, stderr, results, error]
                properties:
                  context: {type: string}
                  execution_count: {type: integer}
                  stdout: {type: string}
                  stderr: {type: string}
                  results: {type: array, items: {$ref: "#/components/schemas/CodeResult"}}
                  error:
                    type: [object, "null"]
                    properties:
                      name: {type: string}
                      value: {type: string}
                      traceback: {type: string}
            text/event-stream:
              schema:
                type: string
                description: The events start, stdout, stderr, result, error and end, each as JSON.
  /v1/sandbox/{sandbox}/code/contexts:
    post:
      summary: Create a context for code
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                language: {$ref: "#/components/schemas/CodeLanguage"}
                cwd: {type: string}
                user: {type: string}
      responses:
        "200":
          description: The context, ready to run code.
          content: {application/json: {schema: {$ref: "#/components/schemas/CodeContext"}}}
    get:
      summary: List the contexts
      responses:
        "200":
          description: All of them.
          content:
            application/json:
              schema:
                type: object
                required: [contexts]
                properties:
                  contexts: {type: array, items: {$ref: "#/components/schemas/CodeContext"}}
  /v1/sandbox/{sandbox}/code/contexts/{context}/restart:
    post:
      summary: Restart a context, which clears its variables
      responses: &done
        "200":
          description: Its kernel has ended, with all that it started.
          content: {application/json: {schema: {type: object, properties: {ok: {type: boolean}}}}}
  /v1/sandbox/{sandbox}/code/contexts/{context}:
    delete:
      summary: Delete a context
      responses: *done

components:
  schemas:
    CodeLanguage: {type: string, examples: [python, javascript, typescript, bash]}
    CodeContext:
      type: object
      required: [id, language, cwd]
      properties:
        id: {type: string}
        language: {$ref: "#/components/schemas/CodeLanguage"}
        cwd: {type: string}
    CodeResult:
      type: object
      description: One value, in each format that it has.
      properties:
        is_main_result: {type: boolean, description: Whether it is the last expression's value.}
        text: {type: string}
        html: {type: string}
        markdown: {type: string}
        latex: {type: string}
        svg: {type: string}
        javascript: {type: string}
        png: {type: string, contentEncoding: base64}
        jpeg: {type: string, contentEncoding: base64}
        pdf: {type: string, contentEncoding: base64}
        json: {description: Any JSON value.}
        data: {type: object, description: A data frame's columns.}
        chart: {type: object, description: The data behind a figure.}
        extra: {type: object, description: Other formats by MIME type.}
