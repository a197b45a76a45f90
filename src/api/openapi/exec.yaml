paths:
  /v1/sandbox/{sandbox}/exec:
    post:
      summary: Run a command
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [argv]
              properties:
                argv: {type: array, minItems: 1, items: {type: string}}
                cwd: {type: string, default: /workspace}
                env: {$ref: "#/components/schemas/Strings"}
                user: {type: string}
                timeout_ms: {type: number, minimum: 0, description: 0 is none.}
                stdin: {type: string}
                keep_stdin: {type: boolean, description: Leave its input open for the stdin route.}
                kill_on_close: {type: boolean, description: End its tree if the client goes away.}
      responses:
        "200":
          description: >-
            Events `stdout` and `stderr`, in base64, and last `exit` with {"exit_code"} or `error`
            with {"error","code"}.
          headers:
            Process-Id: {schema: {type: string}}
          content: {text/event-stream: {}}
  /v1/sandbox/{sandbox}/processes/{process}/stdin:
    post:
      summary: Write to a process's standard input
      parameters:
        - {name: close, in: query, schema: {type: boolean}, description: End the input after this.}
      requestBody:
        content: {application/octet-stream: {}}
      responses:
        "200": {$ref: "#/components/responses/Ok"}
