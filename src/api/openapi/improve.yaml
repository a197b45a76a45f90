paths:
  /api/improve:
    post:
      summary: Have an agent change a repository, and check the change
      parameters:
        - name: options
          in: query
          description: With a tar body, which is the repository, the JSON body's object without `repo`.
          schema: {type: string}
      requestBody:
        required: true
        content:
          application/x-tar: {}
          application/json:
            schema:
              type: object
              description: The other fields of an agent's spec may come too.
              required: [repo, goal]
              properties:
                repo: {type: string, description: A git URL.}
                goal: {type: string}
                ref: {type: string, description: "A branch, a tag or a commit."}
                verify: {type: string, description: A command that must pass; else the project's own checks.}
                verify_timeout_s: {type: integer, minimum: 1, maximum: 86400, default: 600}
                setup: {type: string, description: Installs what the project needs; else it is inferred.}
                serve: {type: string, description: Serves the preview on $PORT; else it is inferred.}
                site_url: {type: string, description: Where the site is live.}
                model: {type: string}
                attempts: {type: integer, minimum: 1, maximum: 20, default: 3}
                push: {type: [boolean, string], description: "True, or the name of a new branch."}
                name: {type: string}
                background: {type: boolean, description: Answer 202 at once.}
      responses:
        "200":
          description: >-
            The agent, with the report as `outcome.result`, whatever its status. With Accept:
            text/event-stream, the turn's events.
          content:
            application/json:
              schema:
                type: object
                required: [id, outcome]
                properties:
                  id: {type: string}
                  outcome:
                    type: object
                    properties:
                      result: {$ref: "#/components/schemas/ImproveReport"}
            text/event-stream: {}
        "202":
          description: The agent, which is at work.
          content:
            application/json: {schema: {type: object, required: [id]}}
components:
  schemas:
    ImproveReport:
      type: object
      required: [status, message, verified, diff, changes, checks, unchecked, notes]
      properties:
        status: {enum: [improved, unchanged, failed, unfinished, error]}
        message: {type: string}
        verified: {type: boolean, description: "It is improved, there are checks, and all of them could be run."}
        summary: {type: string, description: What the agent says that it did.}
        diff: {type: string, description: For `git apply`.}
        changes: {type: array, items: {type: object}}
        checks:
          type: array
          items:
            type: object
            properties:
              command: {type: string}
              passed: {type: boolean}
              passed_before: {type: [boolean, "null"]}
              exit_code: {type: integer}
              timed_out: {type: boolean}
              output: {type: string}
              ms: {type: integer}
        unchecked: {type: array, items: {type: string}}
        notes: {type: array, items: {type: string}}
        tests_changed: {type: [array, "null"], items: {type: string}}
        preview_url: {type: [string, "null"]}
        pushed: {type: [object, "null"]}
        commit: {type: [string, "null"]}
        branch: {type: [string, "null"]}
        checkpoints: {type: object}
