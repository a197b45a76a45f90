paths:
  /v1/repairs:
    post:
      summary: Repair a task's code
      parameters:
        - name: options
          in: query
          description: With a tar body, the JSON body's object without `files`.
          schema: {type: string}
      requestBody:
        required: true
        content:
          application/x-tar: {}
          application/json:
            schema:
              type: object
              required: [files]
              properties:
                files:
                  type: array
                  description: The task's directory, with its repair.yaml unless `test` is given.
                  items:
                    type: object
                    required: [path, content]
                    properties:
                      path: {type: string}
                      content: {type: string}
                      encoding: {enum: [utf-8, base64], default: utf-8}
                      executable: {type: boolean}
                      symlink: {type: boolean, description: The content is its target.}
                test: {type: string, description: This and the next ten override repair.yaml.}
                setup: {type: string}
                image: {type: string}
                patchable: {type: array, items: {type: string}}
                hidden_tests: {type: array, items: {type: string}}
                instructions: {type: string}
                evaluation_timeout_s: {type: number}
                setup_timeout_s: {type: number}
                setup_cache: {type: boolean, default: true}
                run_timeout_s: {type: number}
                candidates: {type: integer, minimum: 1, maximum: 8}
                model: {type: string, examples: [builtin/search]}
                agent: {type: boolean, description: "The model works as an agent, with tools."}
                attempts: {type: integer, minimum: 1, maximum: 20, default: 3}
                background: {type: boolean, description: "Answer 202 at once, and go on without the client."}
                max_tokens: {type: integer, description: A cap on the model's tokens for the whole run.}
                context_kb: {type: integer, maximum: 4096, default: 96, description: Of source in a prompt.}
                check: {type: boolean, description: Only evaluate the code as it is.}
      responses:
        "200":
          description: >-
            The report, whatever its status. With Accept: text/event-stream, the run's events, of
            which the last is `report`.
          content:
            application/json: {schema: {$ref: "#/components/schemas/RepairReport"}}
            text/event-stream: {}
        "202": {$ref: "#/components/responses/RepairRun"}
    get:
      summary: List the tenant's repairs, newest first
      parameters:
        - {name: state, in: query, schema: {enum: [running, finished, stopped, interrupted]}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: cursor, in: query, schema: {type: string}}
      responses:
        "200":
          description: A page of runs, without their reports.
          content:
            application/json:
              schema:
                type: object
                required: [repairs, next_cursor]
                properties:
                  repairs: {type: array, items: {$ref: "#/components/schemas/RepairRun"}}
                  next_cursor: {type: [string, "null"]}
  /v1/repairs/{run}:
    get:
      summary: A repair, with its report once it has one
      responses:
        "200": {$ref: "#/components/responses/RepairRun"}
    delete:
      summary: Stop a repair if need be, and delete its record
      responses:
        "204": {description: It is gone.}
  /v1/repairs/{run}/events:
    get:
      summary: Follow a repair's events, from the first or from where a stream broke off
      parameters:
        - {name: Last-Event-ID, in: header, schema: {type: integer}}
        - {name: after, in: query, schema: {type: integer}, description: "The same, for a first request."}
      responses:
        "200":
          description: Numbered events, ending in `report` or `interrupted`. Leaving stops nothing.
          content: {text/event-stream: {}}
        "204": {description: "The run has ended, and there is no later event."}
  /v1/repairs/{run}/stop:
    post:
      summary: Stop a repair, and wait for its end
      responses:
        "200": {$ref: "#/components/responses/RepairRun"}

components:
  responses:
    RepairRun:
      description: The run.
      content: {application/json: {schema: {$ref: "#/components/schemas/RepairRun"}}}
  schemas:
    RepairRun:
      type: object
      required: [id, state, created_at, ended_at, events]
      properties:
        id: {type: string}
        state: {enum: [running, finished, stopped, interrupted]}
        created_at: {$ref: "#/components/schemas/Time"}
        ended_at: {type: [string, "null"], format: date-time}
        events: {type: integer, description: The id of the latest.}
        model: {type: string}
        status: {type: [string, "null"], description: The report's.}
        message: {type: [string, "null"]}
        report: {oneOf: [{$ref: "#/components/schemas/RepairReport"}, {type: "null"}]}
    RepairReport:
      type: object
      required: [id, status, message, model, patch, files, verified, public, hidden, baseline,
                 attempts, judge, oracle, tokens, phases_ms, elapsed_ms]
      properties:
        id: {type: string, description: The run's.}
        status: {enum: [passing, failing, repaired, unrepaired, error]}
        message: {type: string}
        model: {type: string}
        patch: {type: [string, "null"], description: The accepted diff.}
        files:
          type: array
          items: {type: object, properties: {path: {type: string}, content: {type: string}}}
        verified: {type: boolean, description: Hidden checks passed the patch.}
        public: {$ref: "#/components/schemas/RepairScore"}
        hidden: {$ref: "#/components/schemas/RepairScore"}
        baseline: {oneOf: [{$ref: "#/components/schemas/RepairEvaluation"}, {type: "null"}]}
        attempts: {type: array, items: {$ref: "#/components/schemas/RepairAttempt"}}
        judge:
          type: object
          required: [results, flaky, caveats]
          properties:
            results: {enum: [calls, output, runner, junit, tap, exit_status]}
            flaky: {type: array, items: {type: string}, description: Tests whose results vary.}
            caveats: {type: array, items: {type: string}, description: What a pass does not show.}
        oracle: {enum: [function, command, tests]}
        tokens:
          type: object
          properties:
            input: {type: integer}
            output: {type: integer}
            calls: {type: integer}
            estimated: {type: boolean}
        phases_ms: {type: object, additionalProperties: {type: integer}}
        elapsed_ms: {type: integer}
    RepairScore:
      type: [object, "null"]
      description: Null in an evaluation that did not run those checks.
      required: [passed, total]
      properties: {passed: {type: integer}, total: {type: integer}}
    RepairEvaluation:
      type: object
      required: [public, hidden, failures, output]
      properties:
        public: {$ref: "#/components/schemas/RepairScore"}
        hidden: {$ref: "#/components/schemas/RepairScore"}
        output: {type: string}
        failures:
          type: array
          items:
            type: object
            properties:
              line: {type: integer}
              call: {type: string}
              expected: {type: string}
              actual: {type: string}
              outcome: {type: string}
    RepairAttempt:
      allOf:
        - $ref: "#/components/schemas/RepairEvaluation"
        - type: object
          required: [number, candidate, verdict, reason, summary, patch, cut]
          properties:
            number: {type: integer}
            candidate: {type: integer}
            verdict: {enum: [invalid, failed_public, failed_hidden, accepted]}
            reason: {type: [string, "null"]}
            summary: {type: [string, "null"]}
            patch: {type: [string, "null"]}
            cut:
              type: [object, "null"]
              properties: {hunks: {type: integer}, kept: {type: integer}, proposed: {type: string}}
