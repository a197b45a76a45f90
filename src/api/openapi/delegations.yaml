paths:
  /v1/delegations:
    post:
      summary: Hand a task to a coding program, as a new agent
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [program, task]
              properties:
                program: {enum: [claude, codex, opencode]}
                task: {type: string}
                name: {type: string, description: It must not be taken.}
                model: {type: string, description: By default the first that the service names.}
                service: {type: string, description: By default the first that allows the model.}
                repo: {type: string, description: Cloned into its sandbox.}
                ref: {type: string}
                checkpoint: {type: string, description: An id; its files and image in place of `repo`.}
                sandbox: {type: object, description: What its sandbox is made from.}
                limits:
                  type: object
                  description: Of each turn.
                  properties:
                    time_s: {type: integer, default: 3600}
                    tokens: {type: integer}
                wait: {type: boolean, description: Answer when the turn has ended.}
      responses:
        "200": {$ref: "#/components/responses/AgentMade"}
        "202": {$ref: "#/components/responses/AgentMade"}
