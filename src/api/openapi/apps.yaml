paths:
  /v1/sandbox/{sandbox}/apps:
    post:
      summary: Run a command that serves a port, keep it running, and give it a preview
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [command, port]
              properties:
                name: {type: string, default: app}
                command: &command {type: string, description: For the shell. PORT is set.}
                port: &port {type: integer, minimum: 1, maximum: 65535}
                health: &health
                  type: [string, "null"]
                  description: A path that must answer 200 to 399. Without one the port must accept.
                cwd: &optional {type: [string, "null"]}
                env: &env {type: object, additionalProperties: {type: string}}
                start_timeout_s: &start {type: integer, minimum: 1, maximum: 3600, default: 60}
                health_interval_ms: &interval {type: integer, minimum: 100, default: 5000}
                stable_s: &stable
                  type: integer
                  minimum: 1
                  default: 60
                  description: Once it has been healthy for this long, its restarts count from 0.
                wait: &wait {type: boolean, description: Answer once it is up or has failed.}
      responses: &app
        "200":
          description: The app.
          content: {application/json: {schema: {$ref: "#/components/schemas/App"}}}
    get:
      summary: List the sandbox's apps
      responses:
        "200":
          description: By name.
          content:
            application/json:
              schema:
                type: object
                required: [apps]
                properties: {apps: {type: array, items: {$ref: "#/components/schemas/App"}}}
  /v1/sandbox/{sandbox}/apps/{app}:
    get:
      summary: Describe an app
      parameters:
        - {name: wait, in: query, schema: *wait}
      responses: *app
    delete:
      summary: End an app and forget it
      responses: &gone
        "204": {description: Done.}
  /v1/sandbox/{sandbox}/apps/{app}/restart:
    post:
      summary: Start an app afresh, even if it has failed or was stopped
      requestBody:
        content: {application/json: {schema: {type: object, properties: {wait: *wait}}}}
      responses: *app
  /v1/sandbox/{sandbox}/apps/{app}/stop:
    post:
      summary: End an app until it is restarted
      responses: *app
  /v1/sandbox/{sandbox}/apps/{app}/logs:
    get:
      summary: Read an app's latest output, across its restarts
      parameters:
        - &offset {name: offset, in: query, schema: {type: integer, minimum: 0}}
      responses: &log
        "200":
          description: What came after the offset.
          content:
            application/json:
              schema:
                type: object
                required: [text, offset, dropped]
                properties:
                  text: &text {type: string}
                  offset: {type: integer, description: For the next call.}
                  dropped: &count {type: integer}
  /v1/sandbox/{sandbox}/apps/{app}/errors:
    get:
      summary: List the errors in an app's output, each once
      responses: &errors
        "200":
          description: The latest seen is last.
          content:
            application/json:
              schema:
                type: object
                required: [errors]
                properties: {errors: {type: array, items: {$ref: "#/components/schemas/AppError"}}}
    delete:
      summary: Forget the errors so far
      responses: *gone
  /v1/deploys:
    post:
      summary: Serve a checkpoint at a lasting address, once it is healthy
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string, description: The first label of its address.}
                sandbox: {type: string, description: An id or a name.}
                checkpoint: {type: string, description: "By default, a new one of the sandbox."}
                app: {type: string, description: Which of the sandbox's apps gives the defaults.}
                command: *command
                port: *port
                health: *health
                cwd: *optional
                env: *env
                start_timeout_s: *start
                health_interval_ms: *interval
                stable_s: *stable
                idle_s: {type: integer, minimum: 0, description: Until it sleeps; 0 for never.}
                keep_host: {type: boolean, description: The app sees the public Host header.}
                drain_s: &drain {type: integer, minimum: 0, maximum: 3600, default: 60}
      responses: &deploy
        "200":
          description: The deploy, with its releases.
          content: {application/json: {schema: {$ref: "#/components/schemas/Deploy"}}}
    get:
      summary: List the tenant's deploys
      responses:
        "200":
          description: By name, without their releases.
          content:
            application/json:
              schema:
                type: object
                required: [deploys]
                properties: {deploys: {type: array, items: {$ref: "#/components/schemas/Deploy"}}}
  /v1/deploys/{deploy}:
    get:
      summary: Describe a deploy and its releases
      responses: *deploy
    delete:
      summary: Remove a deploy and its releases, and free its name
      responses: *gone
  /v1/deploys/{deploy}/rollback:
    post:
      summary: Serve an earlier release again, once it is healthy
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                release: {type: integer, description: "By default, the one before."}
                drain_s: *drain
      responses: *deploy
  /v1/deploys/{deploy}/logs:
    get:
      summary: Read a release's latest output
      parameters:
        - &release {name: release, in: query, schema: {type: integer, minimum: 1}}
        - *offset
      responses: *log
  /v1/deploys/{deploy}/errors:
    get:
      summary: List the errors in a release's output, each once
      parameters: [*release]
      responses: *errors
components:
  schemas:
    App:
      type: object
      required: [name, status, reason, last_failure, command, port, starts, crashes, restarts]
      properties:
        name: *text
        url: *optional
        status: {enum: [starting, running, restarting, failed, stopped, sleeping, paused]}
        reason: &reason {enum: [code_error, never_started, crashed, no_capacity, null]}
        last_failure: &failure
          type: [object, "null"]
          properties:
            reason: *reason
            cause: {enum: [launch, exit, signal, timeout, unhealthy, out_of_memory, disk_full]}
            message: *text
            exit_code: &number {type: [integer, "null"]}
            error: {anyOf: [{$ref: "#/components/schemas/AppError"}, {type: "null"}]}
            at: *text
        process: {type: string, description: Its id among the sandbox's processes.}
        command: *command
        port: *port
        health: *health
        cwd: *optional
        env: &texts {type: array, items: *text}
        start_timeout_s: *start
        health_interval_ms: *interval
        stable_s: *stable
        starts: *count
        crashes: *count
        restarts: *count
        created_at: *text
        started_at: *optional
    AppError:
      type: object
      required: [id, kind, message, file, line, detail, count, first_at, last_at]
      properties:
        id: *text
        kind: {enum: [python, node, compiler, vite, panic, browser]}
        message: *text
        file: *optional
        line: *number
        detail: *text
        count: *count
        first_at: *text
        last_at: *text
    Deploy:
      type: object
      required: [name, url, status, release, app, warnings]
      properties:
        name: *text
        url: *text
        status: {type: string, description: "Its app's; with no live release, deploying or failed."}
        release: *number
        app: {anyOf: [{$ref: "#/components/schemas/App"}, {type: "null"}]}
        warnings: *texts
        releases:
          type: array
          items:
            type: object
            required: [number, status, rollback_to, checkpoint, image, failure]
            properties:
              number: *count
              status: {enum: [deploying, live, draining, retired, failed]}
              rollback_to: *number
              checkpoint: *optional
              image: *text
              command: *command
              port: *port
              idle_s: *number
              keep_host: {type: boolean}
              failure: *failure
              created_at: *text
