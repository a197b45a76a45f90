paths:
  /v1/sandbox/{sandbox}/budget:
    get:
      summary: The model tokens that a sandbox and its forks have used and have left
      responses:
        "200": {$ref: "#/components/responses/Budget"}
  /v1/sandbox/{sandbox}/budget/top-up:
    post:
      summary: Raise a sandbox's limit of model tokens
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/TopUp"}}}
      responses:
        "200": {$ref: "#/components/responses/Budget"}
  /v1/budget:
    get:
      summary: The tenant's model tokens in this period
      parameters:
        - {name: tenant, in: query, schema: {type: string}, description: For the operator's key.}
      responses:
        "200": {$ref: "#/components/responses/Budget"}
  /v1/budget/top-up:
    post:
      summary: Raise a tenant's limit of model tokens, for this period
      parameters:
        - {name: tenant, in: query, schema: {type: string, default: default}}
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/TopUp"}}}
      responses:
        "200": {$ref: "#/components/responses/Budget"}
  /v1/budget/runs:
    get:
      summary: List the runs' budgets, by name
      parameters:
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/Cursor"}
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [runs, next_cursor]
                properties:
                  runs: {type: array, items: {$ref: "#/components/schemas/Budget"}}
                  next_cursor: {$ref: "#/components/schemas/NextCursor"}
  /v1/budget/runs/{run}:
    put:
      summary: Make a budget for sandboxes to share, or set its limit and keep its use
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/TokenLimit"}}}
      responses:
        "200": {$ref: "#/components/responses/Budget"}
    get:
      summary: A run's model tokens
      responses:
        "200": {$ref: "#/components/responses/Budget"}
    delete:
      summary: Delete a run's budget
      responses:
        "204": {description: Its sandboxes can call no model any more.}
  /v1/budget/runs/{run}/top-up:
    post:
      summary: Raise a run's limit of model tokens
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/TopUp"}}}
      responses:
        "200": {$ref: "#/components/responses/Budget"}
components:
  responses:
    Budget:
      description: The budget as it stands.
      content: {application/json: {schema: {$ref: "#/components/schemas/Budget"}}}
  schemas:
    TokenLimit:
      type: object
      required: [tokens]
      properties:
        tokens: {type: [integer, "null"], minimum: 0, description: Null is no limit.}
    TopUp:
      type: object
      required: [tokens]
      properties:
        tokens: {type: integer, minimum: 0, description: Added to the limit.}
    Budget:
      type: object
      required: [tokens, spent, reserved, left, calls, usage, resets_at]
      properties:
        name: {type: string, description: Of a run.}
        tokens: {type: [integer, "null"], description: "The limit, top-ups included."}
        spent: {type: integer, description: The sum of `usage`.}
        reserved: {type: integer, description: By calls in progress.}
        left: {type: [integer, "null"], description: Neither spent nor reserved.}
        calls: {type: integer}
        usage:
          type: object
          required: [input, output, cache_read, cache_write, unmetered]
          properties:
            input: {type: integer, description: Without cached tokens.}
            output: {type: integer}
            cache_read: {type: integer}
            cache_write: {type: integer}
            unmetered: {type: integer, description: Charged for calls that ended with no count.}
        resets_at: {type: [string, "null"], format: date-time}
