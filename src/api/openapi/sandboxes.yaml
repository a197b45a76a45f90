paths:
  /v1/sandbox:
    post:
      summary: Create a sandbox, or get the one of that name
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                name:
                  type: string
                  pattern: "^[A-Za-z0-9._-]{1,128}$"
                  description: If the tenant has a sandbox of this name, it is returned unchanged.
                image: {type: string, default: host}
                from:
                  type: string
                  description: >-
                    A checkpoint's id, instead of an image. It has the defaults of instance_type
                    and env.
                instance_type: {type: string, description: One of the server's settings.}
                env: {$ref: "#/components/schemas/Strings"}
                volumes:
                  $ref: "#/components/schemas/Strings"
                  description: For each absolute path, the name or id of a volume to mount there.
                git_remote: {$ref: "#/components/schemas/RemoteField"}
                services: {$ref: "#/components/schemas/Grants"}
                metadata: {$ref: "#/components/schemas/Strings"}
                network: {$ref: "#/components/schemas/Network"}
                header_rules: {$ref: "#/components/schemas/HeaderRules"}
                on_timeout:
                  enum: [delete, pause, pause_files]
                  default: delete
                  description: With either pause, each resume starts timeout_s afresh.
                auto_resume:
                  type: boolean
                  default: true
                  description: If false, calls on it while it is paused are 409 sandbox_paused.
                timeout_s:
                  type: number
                  minimum: 0
                  description: Seconds until it is deleted. 0, the default, is never.
                budget: {$ref: "#/components/schemas/TokenLimit"}
                run: {type: string, description: A shared budget that it is also charged to.}
                idle_s:
                  type: number
                  minimum: 0
                  description: Seconds with nothing running until it sleeps. 0 is never.
                ephemeral:
                  type: boolean
                  description: Throwaway work. It is deleted when idle, and fsync does nothing.
      responses:
        "200":
          description: The sandbox.
          content:
            application/json:
              schema: {type: object, required: [id], properties: {id: {type: string}}}
    get:
      summary: List the tenant's sandboxes, newest first
      description: Also takes any number of parameters metadata.KEY=VALUE, which must all match.
      parameters:
        - {name: name, in: query, schema: {type: string}}
        - {name: state, in: query, schema: {enum: [running, sleeping, paused]}}
        - name: details
          in: query
          schema: {type: boolean}
          description: Adds each one's `ports`, and as `use` its newest sample of metrics, or null.
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/Cursor"}
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [sandboxes, next_cursor]
                properties:
                  sandboxes: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
                  next_cursor: {$ref: "#/components/schemas/NextCursor"}
  /v1/sandbox/{sandbox}:
    get:
      summary: Describe a sandbox, without waking it
      responses: &described
        "200":
          description: The sandbox.
          content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}
    delete:
      summary: Delete a sandbox
      responses:
        "204": {description: "Its processes and files are gone, or there was no such id."}
  /v1/sandbox/{sandbox}/running:
    get:
      summary: Whether a sandbox answers, waking it if need be
      responses:
        "200":
          description: False if there is no such id.
          content:
            application/json:
              schema: {type: object, required: [running], properties: {running: {type: boolean}}}
  /v1/sandbox/{sandbox}/extend:
    post:
      summary: Set how much longer a sandbox lives
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [timeout_s]
              properties:
                timeout_s: {type: number, minimum: 0, description: From now. 0 is for ever.}
      responses: *described
  /v1/sandbox/{sandbox}/metrics:
    get:
      summary: What a sandbox uses, sampled every 5 s from the first such call
      responses:
        "200":
          description: Oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [samples]
                properties:
                  samples:
                    type: array
                    items:
                      type: object
                      properties:
                        time: {$ref: "#/components/schemas/Time"}
                        cpus: {type: number, description: Cores in use since the last sample.}
                        memory_bytes: {type: integer}
                        cache_bytes: {type: integer}
                        disk_bytes: {type: integer}
  /v1/sandbox/{sandbox}/sleep:
    post:
      summary: Put a sandbox to sleep now
      description: 409 sandbox_busy, naming what runs, unless forced.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                force: {type: boolean, description: Kill whatever runs.}
      responses: *described
  /v1/sandbox/{sandbox}/pause:
    post:
      summary: Freeze a sandbox's processes, and give back its instance slot
      responses: *described
  /v1/sandbox/{sandbox}/resume:
    post:
      summary: Resume a paused sandbox, or wake a sleeping one
      responses: *described

components:
  schemas:
    DiskUse:
      type: object
      description: As last measured.
      properties: {bytes: {type: integer}, files: {type: integer}}
    Sandbox:
      type: object
      required: [id, name, state, instance_type, limits, metadata, idle_s, created_at, expires_at]
      properties:
        id: {type: string}
        name: {type: [string, "null"]}
        state: {type: string, examples: [running, sleeping, paused]}
        processes_lost:
          type: boolean
          description: Its processes did not outlast its latest pause, as after a reboot.
        node:
          type: [string, "null"]
          description: In a cluster, the name of the node that has it.
        recovered:
          type: [object, "null"]
          description: >-
            Its node was lost while it was awake. It went to another at `at`, without its processes,
            and with its files as they were at `files_from`.
          properties: {at: {type: string, format: date-time}, files_from: {type: string, format: date-time}}
        disk_used: {$ref: "#/components/schemas/DiskUse"}
        write_barred:
          type: [string, "null"]
          description: Why it cannot write, if it cannot. Left out of lists, like the next two.
        tenant_disk_used: {$ref: "#/components/schemas/DiskUse"}
        tenant_limits:
          type: object
          properties: {disk_mb: {type: [integer, "null"]}, files: {type: [integer, "null"]}}
        git_remote: {$ref: "#/components/schemas/RemoteGiven"}
        image: {type: string}
        instance_type: {type: string}
        limits:
          type: object
          properties:
            memory_mb: {type: integer}
            cpus: {type: number}
            processes: {type: integer}
            disk_mb: {type: integer}
            files: {type: integer}
        metadata: {$ref: "#/components/schemas/Strings"}
        network: {$ref: "#/components/schemas/Network"}
        services: {type: array, items: {type: string}, description: Left out of lists.}
        env_names: {type: array, items: {type: string}, description: Left out of lists.}
        header_rules: {$ref: "#/components/schemas/HeaderRulesShown"}
        ephemeral: {type: boolean}
        run: {type: [string, "null"], description: Left out of lists.}
        idle_s: {type: integer}
        created_at: {$ref: "#/components/schemas/Time"}
        on_timeout: {enum: [delete, pause, pause_files]}
        auto_resume: {type: boolean}
        expires_at: {type: [string, "null"], format: date-time}
