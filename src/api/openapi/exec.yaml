components:
  parameters:
    Session: {name: Session-Id, in: header, schema: {$ref: "#/components/schemas/Name"}}
  schemas:
    Name: {type: string, pattern: "^[A-Za-z0-9._-]{1,128}$"}
    Command:
      type: object
      description: Give `argv` or `command`.
      properties:
        argv: {type: array, minItems: 1, items: {type: string}}
        command: {type: string, description: "A script for bash, or else sh."}
        cwd: {type: string, description: "By default the image's WORKDIR, or /workspace."}
        env: {$ref: "#/components/schemas/Strings"}
        user: {type: string}
        timeout_ms: {type: number, minimum: 0, description: 0 is none.}
        stdin: {type: string}
        keep_stdin: {type: boolean, description: Leave its input open for the stdin route.}
        kill_on_close: {type: boolean, description: For exec. End its tree if the client goes away.}
        id: {$ref: "#/components/schemas/Name", description: For a background process.}
    Process:
      type: object
      required: [id, pid, kind, command, status, started_at, ended_at, exit_code]
      properties:
        id: {type: string}
        pid: {type: integer}
        kind: {enum: [background, exec, terminal]}
        command: {type: string}
        status: {enum: [running, completed, failed, killed]}
        started_at: {$ref: "#/components/schemas/Time"}
        ended_at: {type: [string, "null"], format: date-time}
        exit_code: {type: [integer, "null"]}
        reason: {enum: [signal, timeout, oom, disk_full]}
        signal: {type: string}
  responses:
    Process:
      description: The process.
      content: {application/json: {schema: {$ref: "#/components/schemas/Process"}}}
paths:
  /v1/sandbox/{sandbox}/exec:
    post:
      summary: Run a command
      parameters: [{$ref: "#/components/parameters/Session"}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Command"}}}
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
  /v1/sandbox/{sandbox}/processes:
    post:
      summary: Start a background process
      parameters: [{$ref: "#/components/parameters/Session"}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Command"}}}
      responses:
        "200": {$ref: "#/components/responses/Process"}
    get:
      summary: List running commands, and finished background processes
      responses:
        "200":
          description: The oldest first.
          content:
            application/json:
              schema:
                type: object
                properties:
                  processes: {type: array, items: {$ref: "#/components/schemas/Process"}}
  /v1/sandbox/{sandbox}/processes/{process}:
    get:
      summary: Inspect a process
      responses:
        "200": {$ref: "#/components/responses/Process"}
    delete:
      summary: End a process's whole tree, with SIGTERM and after 5 s SIGKILL
      responses:
        "200": {$ref: "#/components/responses/Process"}
  /v1/sandbox/{sandbox}/processes/{process}/logs:
    get:
      summary: Read or follow a process's output
      parameters:
        - {name: stdout_offset, in: query, schema: {type: integer, minimum: 0}}
        - {name: stderr_offset, in: query, schema: {type: integer, minimum: 0}}
        - {name: follow, in: query, schema: {type: boolean}, description: Stream events.}
        - {name: base64, in: query, schema: {type: boolean}, description: Exact bytes in the JSON.}
      responses:
        "200":
          description: >-
            The process with its output; or exec's events, and `dropped` with {"stream","bytes"}.
          content:
            text/event-stream: {}
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Process"}]
                properties:
                  stdout: {type: string}
                  stderr: {type: string}
                  stdout_offset: {type: integer, description: Where to ask from next.}
                  stderr_offset: {type: integer}
                  stdout_dropped: {type: integer, description: Bytes lost before `stdout`.}
                  stderr_dropped: {type: integer}
  /v1/sandbox/{sandbox}/processes/{process}/signal:
    post:
      summary: Signal a process's group
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [signal]
              properties:
                signal: {type: [string, integer], examples: [SIGINT, 2]}
      responses:
        "200": {$ref: "#/components/responses/Process"}
  /v1/sandbox/{sandbox}/processes/{process}/wait:
    post:
      summary: Wait for a process's exit, a port or a line of output
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                port: {type: integer, minimum: 1, maximum: 65535}
                path: {type: string, description: "With `port`: a GET of this must give 200 to 399."}
                log: {type: string, description: Text in a line.}
                regex: {type: string, description: A PCRE2 pattern for a line.}
                timeout_ms: {type: number, minimum: 0, description: 0 is none.}
      responses:
        "200":
          description: The process, and what was found.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Process"}]
                properties:
                  line: {type: string}
                  match: {type: string}
  /v1/sandbox/{sandbox}/session:
    post:
      summary: Create a session
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                id: {$ref: "#/components/schemas/Name"}
                cwd: {type: string}
                env: {$ref: "#/components/schemas/Strings"}
      responses:
        "200":
          description: Its id.
          content: {application/json: {schema: {type: object, properties: {id: {type: string}}}}}
  /v1/sandbox/{sandbox}/session/{session}:
    delete:
      summary: Delete a session, and hang up its terminal
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                type: object
                properties:
                  success: {const: true}
                  sessionId: {type: string}
                  timestamp: {$ref: "#/components/schemas/Time"}
  /v1/sandbox/{sandbox}/pty:
    get:
      summary: Open a terminal, as a WebSocket
      parameters:
        - {$ref: "#/components/parameters/Session"}
        - {name: session, in: query, schema: {$ref: "#/components/schemas/Name"}}
        - {name: cols, in: query, schema: {type: integer, minimum: 1, maximum: 65535, default: 80}}
        - {name: rows, in: query, schema: {type: integer, minimum: 1, maximum: 65535, default: 24}}
        - {name: if_running, in: query, schema: {type: boolean, default: false}}
        - {name: shell, in: query, schema: {type: string, default: bash}}
        - {name: user, in: query, schema: {type: string}}
      responses:
        "101":
          description: >-
            Binary frames are the terminal's bytes. Text frames are JSON: `resize` to the server;
            `ready`, `exit` and `error` from it.
