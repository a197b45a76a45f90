paths:
  /ready:
    get:
      summary: Whether the server should be sent new work
      responses:
        "200": {$ref: "#/components/responses/Ok"}
        "503":
          description: It is draining or stopping, its disk is nearly full, or it has lost touch with the database.
          content:
            application/json:
              schema:
                type: object
                properties:
                  ok: {const: false}
                  errors: {type: array, items: {type: string}}
  /metrics:
    get:
      summary: The server's figures, for Prometheus
      responses:
        "200":
          description: Version 0.0.4 of its text format.
          content: {text/plain: {}}
  /v1/metrics:
    get:
      summary: The server's health over time
      parameters:
        - $ref: "#/components/parameters/Range"
      responses:
        "200":
          description: Points, oldest first. The last is still filling.
          content:
            application/json:
              schema:
                type: object
                required: [range, step_s, currency, draining, now, total, points]
                properties:
                  range: {type: string}
                  step_s: {type: integer}
                  currency: {type: string}
                  draining: {type: boolean}
                  now:
                    type: object
                    properties: {sandboxes: {type: integer}, previews: {type: integer}}
                  total: {$ref: "#/components/schemas/HealthPoint"}
                  points: {type: array, items: {$ref: "#/components/schemas/HealthPoint"}}
  /v1/usage:
    get:
      summary: What the tenant has used; for the operator, what each has
      parameters:
        - $ref: "#/components/parameters/Range"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: By name. Hours and cost are over the range, and the rest are the present.
          content:
            application/json:
              schema:
                type: object
                required: [range, currency, tenants, next_cursor]
                properties:
                  range: {type: string}
                  currency: {type: string}
                  next_cursor: {$ref: "#/components/schemas/NextCursor"}
                  tenants:
                    type: array
                    items:
                      type: object
                      properties:
                        tenant: {type: string}
                        sandboxes: {type: integer}
                        awake: {type: integer}
                        previews: {type: integer}
                        disk_bytes: {type: integer}
                        model_tokens: {type: integer, description: In the budget's period.}
                        sandbox_hours: {type: number}
                        preview_hours: {type: number}
                        cpu_hours: {type: number}
                        memory_gib_hours: {type: number}
                        cost: {$ref: "#/components/schemas/Measure"}
  /v1/prices:
    get:
      summary: The prices in the server's settings
      responses:
        "200":
          description: One that is not set is null.
          content:
            application/json:
              schema:
                type: object
                required: [currency, sandbox_hour, cpu_hour, memory_gib_hour, models]
                properties:
                  currency: {type: string}
                  sandbox_hour: {$ref: "#/components/schemas/Measure"}
                  cpu_hour: {$ref: "#/components/schemas/Measure"}
                  memory_gib_hour: {$ref: "#/components/schemas/Measure"}
                  models:
                    type: object
                    description: For a million tokens, by the model's name.
                    additionalProperties:
                      type: object
                      properties:
                        input: {type: number}
                        output: {type: number}
                        cache_read: {type: number}
                        cache_write: {type: number}
  /v1/drain:
    post:
      summary: Refuse new work, finish what is under way, and stop the server
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/DrainRequest"}}
      responses:
        "200":
          description: It is over, and what is unfinished will be cut short.
          content: {application/json: {schema: {$ref: "#/components/schemas/Drain"}}}
        "202":
          description: It has begun.
          content: {application/json: {schema: {$ref: "#/components/schemas/Drain"}}}
  /v1/nodes:
    get:
      summary: The nodes, in the order of their names
      responses:
        "200":
          description: There are none if the catalog is on SQLite.
          content:
            application/json:
              schema:
                type: object
                properties:
                  nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
  /v1/nodes/{node}/drain:
    post:
      summary: Drain a node, and leave its sandboxes to the others
      parameters:
        - {name: node, in: path, required: true, schema: {type: string}, description: Its name or id.}
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/DrainRequest"}}
      responses:
        "200":
          description: Every sandbox has been saved, and the node has given up its lease.
          content: {application/json: {schema: {$ref: "#/components/schemas/Drain"}}}
        "202":
          description: It has begun.
          content: {application/json: {schema: {$ref: "#/components/schemas/Drain"}}}

components:
  parameters:
    Range: {name: range, in: query, schema: {enum: [1h, 24h, 7d, 30d], default: 1h}}
  schemas:
    Measure: {type: [number, "null"]}
    Node:
      type: object
      properties:
        id: {type: string}
        name: {type: string}
        address: {type: string}
        state: {enum: [up, late, draining, lost]}
        drained: {type: boolean, description: It is lost because it gave up its lease.}
        fence: {type: [integer, "null"]}
        awake: {type: integer}
        max_instances: {type: integer}
        disk_full: {type: boolean}
        version: {type: string}
        started_at: {$ref: "#/components/schemas/Time"}
        seen_at: {$ref: "#/components/schemas/Time"}
    DrainRequest:
      type: object
      additionalProperties: false
      properties:
        timeout_s: {type: integer, minimum: 0, maximum: 86400}
        wait: {type: boolean, description: Answer when the drain is over.}
    Drain:
      type: object
      properties:
        unfinished: {type: integer}
        deadline: {$ref: "#/components/schemas/Time"}
    Starts:
      type: object
      properties:
        count: {type: integer}
        p50_ms: {$ref: "#/components/schemas/Measure"}
        p95_ms: {$ref: "#/components/schemas/Measure"}
    HealthPoint:
      type: object
      description: A figure is null where there was nothing to measure.
      properties:
        time: {$ref: "#/components/schemas/Time"}
        sandbox_start: {$ref: "#/components/schemas/Starts"}
        app_start: {$ref: "#/components/schemas/Starts"}
        crashes: {type: integer}
        restarts: {type: integer}
        crashes_per_hour: {$ref: "#/components/schemas/Measure"}
        restarts_per_hour: {$ref: "#/components/schemas/Measure"}
        sandboxes: {$ref: "#/components/schemas/Measure"}
        previews: {$ref: "#/components/schemas/Measure"}
        preview_requests: {type: integer}
        preview_availability: {$ref: "#/components/schemas/Measure"}
        preview_hours: {type: number}
        cost_per_preview_hour: {$ref: "#/components/schemas/Measure"}
