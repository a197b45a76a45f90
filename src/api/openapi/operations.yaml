paths:
  /v1/pool/stats:
    get:
      summary: The tenant's warm pool, and how many sandboxes it has awake
      responses:
        "200":
          description: The counts.
          content:
            application/json:
              schema:
                type: object
                required: [warm, assigned, total, config, maxInstances]
                properties:
                  warm: {type: integer}
                  assigned: {type: integer}
                  total: {type: integer}
                  config:
                    type: object
                    properties:
                      warmTarget: {type: integer}
                      refreshInterval: {type: integer, description: In milliseconds.}
                      maxInstances: {type: integer}
                      scaleBatchSize: {type: integer}
                  maxInstances: {type: integer}
  /v1/pool/prime:
    post:
      summary: Begin filling the tenant's warm pool
      responses:
        "200": {$ref: "#/components/responses/Ok"}
  /v1/pool/shutdown-prewarmed:
    post:
      summary: Empty the tenant's warm pool, until it is primed
      responses:
        "200": {$ref: "#/components/responses/Ok"}
  /v1/keys:
    post:
      summary: Create a key for a tenant
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                tenant: {type: string, pattern: "^[a-z0-9_-]{1,48}$", default: default}
                name: {type: string, description: A note of what it is for.}
      responses:
        "200":
          description: The key, with its secret.
          content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}
    get:
      summary: List the keys, oldest first
      parameters:
        - {name: tenant, in: query, schema: {type: string}}
      responses:
        "200":
          description: All of them, without their secrets.
          content:
            application/json:
              schema:
                type: object
                required: [keys]
                properties:
                  keys: {type: array, items: {$ref: "#/components/schemas/Key"}}
  /v1/keys/{key}:
    delete:
      summary: Revoke a key, by its id
      responses:
        "204": {description: "It opens nothing more, and its calls in progress are cut."}
  /v1/audit:
    get:
      summary: Read the audit log, newest first
      description: The operator's key sees every tenant's entries, and any other its tenant's.
      parameters:
        - {name: tenant, in: query, schema: {type: string}}
        - {name: key_id, in: query, schema: {type: string}}
        - {name: operation, in: query, schema: {type: string}, description: An operationId.}
        - {name: sandbox, in: query, schema: {type: string}, description: An id.}
        - {name: result, in: query, schema: {type: string}}
        - {name: since, in: query, schema: {$ref: "#/components/schemas/Time"}}
        - {name: until, in: query, schema: {$ref: "#/components/schemas/Time"}}
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/Cursor"}
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [entries, next_cursor]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/AuditEntry"}}
                  next_cursor: {$ref: "#/components/schemas/NextCursor"}

components:
  schemas:
    Key:
      type: object
      required: [id, tenant, name, created_at]
      properties:
        id: {type: string}
        tenant: {type: string}
        name: {type: [string, "null"]}
        created_at: {$ref: "#/components/schemas/Time"}
        key: {type: string, description: The secret. Only the reply that creates it has this.}
    AuditEntry:
      type: object
      required: [time, tenant, key_id, operation, sandbox, runtime, duration_us, result]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        tenant: {type: [string, "null"]}
        key_id: {type: [string, "null"]}
        operation: {type: string}
        sandbox: {type: [string, "null"]}
        runtime: {enum: [builtin, linux, none]}
        duration_us: {type: integer}
        status: {type: [integer, "null"]}
        result: {type: string, description: "`ok`, `client_gone` or an error's code."}
        exit_code: {type: [integer, "null"]}
        detail: {type: [string, "null"]}
