# Participants' routes are under /lab/api, and the host's under /v1/labs. See docs/lab.md.
paths:
  /lab/api/enter:
    post:
      summary: Enter an event by its code, and get a new workspace
      description: >-
        Sets the cookie. A browser that is in that event already keeps its workspace. Case, spaces
        and hyphens in the code do not count. Fails with 403 `wrong_code`, `closed` (outside the
        event's dates) or `full`, or with 429 `too_many_guesses`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [code]
              properties:
                code: {type: string}
                name: {type: string, maxLength: 80, description: For the host's list.}
      responses:
        "200": {$ref: "#/components/responses/LabWorkspace"}
  /lab/api/recover:
    post:
      summary: Reopen a workspace with its recovery pass
      description: Sets the cookie. Fails with 403 `wrong_pass`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [pass]
              properties:
                pass: {type: string, description: "The whole text of the file, or the secret in it."}
      responses:
        "200": {$ref: "#/components/responses/LabWorkspace"}
  /lab/api/leave:
    post:
      summary: Sign this browser out
      responses:
        "200": {$ref: "#/components/responses/Ok"}
  /lab/api/workspace:
    get:
      summary: All that the page shows
      description: Like every route that needs the cookie, it fails with 401 `signed_out` without one.
      responses:
        "200": {$ref: "#/components/responses/LabWorkspace"}
    patch:
      summary: Save the chosen app, the name, or progress in the guide
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                app: {type: string}
                name: {type: string, maxLength: 80}
                guide: {$ref: "#/components/schemas/LabGuide"}
      responses:
        "200": {$ref: "#/components/responses/Ok"}
  /lab/api/apps/{app}:
    patch:
      summary: Save some of an app's settings
      description: To restore the starter, save the app's `starter` as its `module`.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/LabSettings"}}}
      responses:
        "200": {$ref: "#/components/responses/Ok"}
  /lab/api/apps/{app}/run:
    post:
      summary: Save the given settings, and run the app
      description: >-
        One run of the budget is spent when its turn comes. Closing the connection stops it. Fails
        with 409 `already_running`, `no_runs_left` or `paused`, 403 `closed`, or 503
        `no_sandboxes`, each with a sentence to show.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/LabSettings"}}}
      responses:
        "200":
          description: >-
            Events, each with JSON. `queued` {position}, from 1, if it has to wait and whenever that
            changes. `started` {runs}, a LabRuns. `progress` {message}, a line for a log.
            `baseline`, a LabEvaluation. `attempt` {number}, as one is begun. `judged`, a
            LabAttempt. Always last, `done` {status, message, runs, result}: this run's status and
            message, a LabRuns, and the app's LabResult as it is now stored, which is an earlier
            run's, or null, if this one completed no evaluation.
          content: {text/event-stream: {}}
  /lab/api/stop:
    post:
      summary: Stop the participant's run, if there is one, in whichever browser
      responses:
        "200": {$ref: "#/components/responses/Ok"}
  /lab/api/pass:
    post:
      summary: Download a new recovery pass, which replaces any earlier one
      responses:
        "200":
          description: A file to save, named by Content-Disposition.
          content:
            application/json:
              schema:
                type: object
                required: [format, version, pass, expires_at]
                properties:
                  format: {const: bothy-lab-pass}
                  version: {const: 1}
                  about: {type: string}
                  pass: {type: string}
                  expires_at: {$ref: "#/components/schemas/Time"}
    delete:
      summary: Revoke the recovery pass; browsers that are signed in stay so
      responses:
        "200": {$ref: "#/components/responses/Ok"}
  /lab/api/downloads/results:
    get:
      summary: Download each app's last result
      responses:
        "200":
          description: "An attachment: {format, version, event, name, runs, results: {APP: LabResult}}."
          content: {application/json: {schema: {type: object}}}
  /lab/api/downloads/settings:
    get:
      summary: Download each app's settings
      responses:
        "200":
          description: "An attachment: {format, version, settings: {APP: LabSettings}}."
          content: {application/json: {schema: {type: object}}}
  /lab/api/downloads/service:
    get:
      summary: Download bothy's source, with an app's saved module and settings as its defaults
      parameters:
        - {name: app, in: query, schema: {type: string}, description: By default the chosen one.}
      responses:
        "200":
          description: An attachment, my-repair-service.tar.gz.
          content: {application/gzip: {}}

  /v1/labs:
    post:
      summary: Create an event
      requestBody:
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/LabChanges"}]
              properties:
                apps:
                  type: array
                  description: By default, every built-in app.
                  items:
                    type: object
                    required: [id]
                    properties:
                      id: {type: string, description: "Without `files`, a built-in app's."}
                      files: {type: array, items: {type: object}, description: As for a repair.}
      responses:
        "200": {$ref: "#/components/responses/Lab"}
    get:
      summary: List the events, newest first
      responses:
        "200":
          description: All of them.
          content:
            application/json:
              schema:
                type: object
                required: [labs]
                properties:
                  labs: {type: array, items: {$ref: "#/components/schemas/Lab"}}
  /v1/labs/{lab}:
    get:
      summary: An event, by its id or code
      responses:
        "200": {$ref: "#/components/responses/Lab"}
    patch:
      summary: Change an event's code, dates, budgets or model, or pause its runs
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/LabChanges"}}}
      responses:
        "200": {$ref: "#/components/responses/Lab"}
    delete:
      summary: Delete an event and its workspaces
      responses:
        "204": {description: Its cookies and passes open nothing any more.}
  /v1/labs/{lab}/participants:
    get:
      summary: List an event's participants, in the order of their arrival
      responses:
        "200":
          description: All of them.
          content:
            application/json:
              schema:
                type: object
                required: [participants]
                properties:
                  participants:
                    type: array
                    items:
                      type: object
                      required: [id, number, name, runs, running, entered_at]
                      properties:
                        id: {type: string}
                        number: {type: integer}
                        name: {type: string}
                        runs: {$ref: "#/components/schemas/LabRuns"}
                        running: {type: boolean}
                        entered_at: {$ref: "#/components/schemas/Time"}
  /v1/labs/{lab}/top-up:
    post:
      summary: Give more runs to one participant, or to all who have entered
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [runs]
              properties:
                runs: {type: integer, minimum: 1}
                participant: {type: integer, description: A participant's number.}
      responses:
        "200": {$ref: "#/components/responses/Ok"}
  /v1/labs/{lab}/results:
    get:
      summary: Export each participant's last result in each app, in brief
      parameters:
        - {name: format, in: query, schema: {enum: [json, csv], default: json}}
      responses:
        "200":
          description: "A row for each participant and app; in JSON, under `results`."
          content:
            application/json: {schema: {type: object}}
            text/csv: {}

components:
  securitySchemes:
    LabCookie: {type: apiKey, in: cookie, name: bothy_lab, description: From entering an event.}
  responses:
    Lab:
      description: The event.
      content: {application/json: {schema: {$ref: "#/components/schemas/Lab"}}}
    LabWorkspace:
      description: The participant's workspace.
      content: {application/json: {schema: {$ref: "#/components/schemas/LabWorkspace"}}}
  schemas:
    LabChanges:
      type: object
      properties:
        name: {type: string, maxLength: 80}
        code: {type: string, description: "6 to 40 letters and digits; random by default."}
        runs: {type: integer, minimum: 0, default: 30, description: For each participant.}
        seats: {type: integer, minimum: 1, default: 500, description: How many may enter.}
        tokens: {type: [integer, "null"], description: The whole event's cap on model tokens.}
        model: {type: string, description: "By default the server's BOTHY_MODEL, or builtin/search."}
        opens_at: {type: [string, "null"], format: date-time}
        closes_at: {type: [string, "null"], format: date-time}
        paused: {type: boolean}
    Lab:
      allOf: [{$ref: "#/components/schemas/LabChanges"}]
      required: [id, name, code, runs, seats, tokens, model, paused, apps, participants]
      properties:
        id: {type: string}
        apps: {type: array, items: {type: string}}
        participants: {type: integer}
        tokens_spent: {type: integer}
        created_at: {$ref: "#/components/schemas/Time"}
    LabWorkspace:
      type: object
      required: [event, participant, runs, running, sandboxes, model, pass, app, guide, apps]
      properties:
        event:
          type: object
          required: [name, open, paused, closes_at]
          properties:
            name: {type: string}
            open: {type: boolean, description: "Outside its dates, all works but runs."}
            paused: {type: boolean}
            closes_at: {type: [string, "null"], format: date-time}
        participant:
          type: object
          required: [number, name, signed_in_until]
          properties:
            number: {type: integer, description: What the host calls them by.}
            name: {type: string}
            signed_in_until: {$ref: "#/components/schemas/Time"}
        runs: {$ref: "#/components/schemas/LabRuns"}
        running: {type: boolean, description: "A run is queued or under way, in some browser."}
        sandboxes:
          type: object
          required: [ok, reason]
          properties:
            ok: {type: boolean}
            reason: {type: [string, "null"], description: Why none can start.}
        model:
          type: [string, "null"]
          description: Null if the built-in search proposes, which reads no instructions.
        pass:
          type: [object, "null"]
          description: Null unless a recovery pass is valid.
          properties:
            expires_at: {$ref: "#/components/schemas/Time"}
        app: {type: string, description: The id of the chosen app; at first the first.}
        guide: {$ref: "#/components/schemas/LabGuide"}
        apps: {type: array, items: {$ref: "#/components/schemas/LabApp"}}
    LabGuide:
      type: object
      description: The page's own record of checkpoints and notes, up to 32 KiB. Replaced whole.
    LabRuns:
      type: object
      required: [budget, used, left]
      properties:
        budget: {type: integer}
        used: {type: integer}
        left: {type: integer}
    LabApp:
      type: object
      required: [id, title, contract, oracle, path, starter, max_attempts, settings, result]
      properties:
        id: {type: string}
        title: {type: string}
        contract: {type: string}
        oracle: {enum: [function, command, tests]}
        path: {type: string, description: Of the editable module; its ending tells the language.}
        starter: {type: string}
        max_attempts: {type: integer}
        settings:
          allOf: [{$ref: "#/components/schemas/LabSettings"}]
          required: [module, instructions, attempts, repair]
        result: {oneOf: [{$ref: "#/components/schemas/LabResult"}, {type: "null"}]}
    LabSettings:
      type: object
      properties:
        module: {type: string, description: Up to 128 KiB.}
        instructions: {type: string, description: Up to 8 KiB; at first the task's.}
        attempts: {type: integer, minimum: 1, maximum: 5, default: 1}
        repair: {type: boolean, default: false, description: "If false, a run is the baseline alone."}
    LabResult:
      type: object
      description: The last run that completed an evaluation.
      required: [status, message, model, module, baseline, attempts, proposal, finished_at]
      properties:
        status: {enum: [passing, failing, repaired, unrepaired, stopped, error]}
        message: {type: string}
        model: {type: string}
        module: {type: string, description: "What was run, and what diffs apply to."}
        baseline: {$ref: "#/components/schemas/LabEvaluation"}
        attempts: {type: array, items: {$ref: "#/components/schemas/LabAttempt"}}
        proposal:
          type: [object, "null"]
          description: The accepted patch, or else the last that was tried.
          required: [attempt, patch, module, verified]
          properties:
            attempt: {type: integer, description: Its number.}
            patch: {type: string, description: A unified diff.}
            module: {type: string, description: "The whole patched module, for the editor."}
            verified: {type: boolean, description: It passed the independent checks.}
        tokens: {type: integer}
        elapsed_ms: {type: integer}
        finished_at: {$ref: "#/components/schemas/Time"}
    LabScore:
      type: [object, "null"]
      description: Null if those checks were not run.
      required: [passed, total]
      properties:
        passed: {type: integer}
        total: {type: integer}
    LabEvaluation:
      type: object
      required: [public, hidden, output, exit_code, checks, preview]
      properties:
        public: {$ref: "#/components/schemas/LabScore"}
        hidden: {$ref: "#/components/schemas/LabScore"}
        output: {type: string, description: What the program printed on the public checks.}
        exit_code: {type: [integer, "null"], description: Null if the program had to be ended.}
        checks:
          type: array
          description: The public checks in order; of more than 100, those that fail come first.
          items:
            type: object
            required: [name, call, expected, actual, outcome, passed]
            properties:
              name: {type: [string, "null"]}
              call: {type: string}
              expected: {type: string}
              actual: {type: string}
              outcome: {type: string, examples: [returned, threw, not_loaded, crashed, timed_out]}
              passed: {type: boolean}
        preview:
          type: [object, "null"]
          description: >-
            Drawn from what the first check really gave, and null if it gave no value. All of it is
            plain text. A quote has rows, of which the last is the total; a badge has `badge`.
          required: [title, badge, tone, rows]
          properties:
            title: {type: string}
            badge: {type: [string, "null"]}
            tone: {enum: [plain, good, warn, bad]}
            rows:
              type: array
              items:
                type: object
                required: [label, value]
                properties:
                  label: {type: string}
                  value: {type: string}
    LabAttempt:
      allOf: [{$ref: "#/components/schemas/LabEvaluation"}]
      required: [number, verdict, reason, summary, patch]
      properties:
        number: {type: integer}
        verdict: {enum: [invalid, failed_public, failed_hidden, accepted]}
        reason: {type: [string, "null"]}
        summary: {type: [string, "null"], description: What the proposer says that it did.}
        patch: {type: [string, "null"]}
