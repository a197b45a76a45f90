paths:
  /v1/models:
    get:
      summary: The default model, and which providers the server has credentials for
      responses:
        "200":
          description: By the server's environment. No provider is called.
          content:
            application/json:
              schema:
                type: object
                required: [default, providers]
                properties:
                  default: {type: [string, "null"]}
                  providers:
                    type: array
                    items:
                      type: object
                      required: [prefix, ready, needs]
                      properties:
                        prefix: {type: string, examples: [openai/]}
                        ready: {type: boolean}
                        needs: {type: array, items: {type: string}, description: Variables.}
  /v1/agents:
    post:
      summary: Make an agent, or get the one of that name; and perhaps send it a message
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/AgentSpec"
                - type: object
                  properties:
                    name: {type: string}
                    message: {oneOf: [{type: string}, {$ref: "#/components/schemas/AgentMessage"}]}
                    wait: {type: boolean, description: Answer when the message's turn has ended.}
      responses:
        "200": {$ref: "#/components/responses/AgentMade"}
        "202": {$ref: "#/components/responses/AgentMade"}
    get:
      summary: List the tenant's agents of every kind, newest first
      parameters:
        - {name: kind, in: query, schema: {type: string, examples: [chat, improve, delegate, build]}}
        - {name: state, in: query, schema: {enum: [idle, working, waiting]}}
        - {name: parent, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: cursor, in: query, schema: {type: string}}
      responses:
        "200":
          description: A page of agents, without `spec`, `pending` and `last`.
          content:
            application/json:
              schema:
                type: object
                required: [agents, next_cursor]
                properties:
                  agents: {type: array, items: {$ref: "#/components/schemas/Agent"}}
                  next_cursor: {type: [string, "null"]}
  /v1/agents/{agent}:
    get:
      summary: An agent, by its id or name
      responses:
        "200": {$ref: "#/components/responses/Agent"}
    patch:
      summary: Replace fields of its spec, from the next turn on; null removes one
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/AgentSpec"}}}
      responses:
        "200": {$ref: "#/components/responses/Agent"}
    delete:
      summary: Stop an agent, and delete it, its children and its own sandbox
      responses:
        "204": {description: It is gone.}
  /v1/agents/{agent}/messages:
    post:
      summary: Send a message, which waits if a turn is under way
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/AgentMessage"
                - {type: object, properties: {wait: {type: boolean}}}
      responses:
        "200":
          description: "With `wait`, how the turn ended. With Accept: text/event-stream, its events."
          content:
            application/json: {schema: {$ref: "#/components/schemas/AgentOutcome"}}
            text/event-stream: {}
        "202":
          description: It is stored.
          content:
            application/json:
              schema:
                type: object
                required: [agent, turn, after]
                properties:
                  agent: {type: string}
                  turn: {type: integer, description: The one that will answer it.}
                  after: {type: integer, description: Its events come after this one.}
    get:
      summary: List its messages, oldest first, each with its answer
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: cursor, in: query, schema: {type: string}}
      responses:
        "200":
          description: A page. Attachments have no `data` here, and answers no `result`.
          content:
            application/json:
              schema:
                type: object
                required: [messages, next_cursor]
                properties:
                  messages:
                    type: array
                    items:
                      type: object
                      required: [turn, event, text, rewound, answer]
                      properties:
                        turn: {type: integer}
                        event: {type: integer}
                        started: {type: integer, description: The event that began its turn.}
                        text: {type: string}
                        rewound: {type: boolean, description: A rewind has undone it.}
                        answer: {oneOf: [{$ref: "#/components/schemas/AgentOutcome"}, {type: "null"}]}
                  next_cursor: {type: [string, "null"]}
  /v1/agents/{agent}/events:
    get:
      summary: Follow its trace until it is idle, or read a page of it
      parameters:
        - {name: Last-Event-ID, in: header, schema: {type: integer}}
        - {name: after, in: query, schema: {type: integer}, description: "The same, for a first request."}
        - {name: turn, in: query, schema: {type: integer}, description: "Only this turn, to its end."}
        - {name: follow, in: query, schema: {type: boolean}, description: Go on while it is idle.}
        - name: limit
          in: query
          description: This or `cursor` asks for a page of JSON, which never waits.
          schema: {type: integer, minimum: 1, maximum: 1000}
        - {name: cursor, in: query, schema: {type: string}}
      responses:
        "200":
          description: Numbered events. Leaving stops nothing.
          content:
            text/event-stream: {}
            application/json:
              schema:
                type: object
                required: [events, next_cursor]
                properties:
                  events:
                    type: array
                    items:
                      type: object
                      required: [number, type, data]
                      properties:
                        number: {type: integer}
                        type: {type: string}
                        data: {type: object, required: [turn, time, runtime]}
                  next_cursor: {type: [string, "null"]}
        "204": {description: "It is idle, and there is no later event."}
  /v1/agents/{agent}/diff:
    get:
      summary: How its files have changed since it began
      parameters:
        - name: turn
          in: query
          description: As this turn left them. By default as they are; with no sandbox, the last turn's.
          schema: {type: integer}
      responses:
        "200":
          description: "With Accept: text/x-diff, the patch alone."
          content:
            text/x-diff: {}
            application/json:
              schema:
                type: object
                required: [turn, diff, changes, diff_truncated]
                properties:
                  turn: {type: [integer, "null"]}
                  diff: {type: string}
                  changes: {type: array, items: {type: object, required: [path, status]}}
                  diff_truncated: {type: boolean}
  /v1/agents/{agent}/approvals/{call}:
    post:
      summary: Allow or deny a tool call that waits
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [allow]
              properties:
                allow: {type: boolean}
                reason: {type: string, description: The model is told it on a denial.}
      responses:
        "200": {$ref: "#/components/responses/Agent"}
  /v1/agents/{agent}/stop:
    post:
      summary: End its turn, its children's turns and the messages that wait
      responses:
        "200": {$ref: "#/components/responses/Agent"}
  /v1/agents/{agent}/clear:
    post:
      summary: Forget its conversation, and delete its children and its own sandbox
      responses:
        "200": {$ref: "#/components/responses/Agent"}
  /v1/agents/{agent}/rewind:
    post:
      summary: Put its conversation and files back as they were after an event
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [event], properties: {event: {type: integer}}}
      responses:
        "200": {$ref: "#/components/responses/Agent"}
  /v1/agents/{agent}/branch:
    post:
      summary: Make a new agent with the conversation and files as they were after an event
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [event]
              properties: {event: {type: integer}, name: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Agent"}

components:
  responses:
    Agent:
      description: The agent.
      content: {application/json: {schema: {$ref: "#/components/schemas/Agent"}}}
    AgentMade:
      description: >-
        The agent; 202 while its turn goes on. With Accept: text/event-stream, that turn's events.
        The header Bothy-Agent has its id.
      content:
        text/event-stream: {}
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Agent"
              - type: object
                required: [created]
                properties:
                  created: {type: boolean, description: False if it had that name already.}
                  turn: {type: integer}
                  after: {type: integer, description: The turn's events come after this one.}
                  outcome: {$ref: "#/components/schemas/AgentOutcome"}
  schemas:
    AgentPolicy: {enum: [allow, deny, ask]}
    AgentSpec:
      type: object
      properties:
        model: {type: string, description: By default the server's BOTHY_MODEL.}
        system: {type: string}
        policy: {$ref: "#/components/schemas/AgentPolicy"}
        tools:
          type: object
          additionalProperties:
            type: object
            properties:
              description: {type: string}
              policy: {$ref: "#/components/schemas/AgentPolicy"}
        mcp_servers: {description: Servers whose tools it is also offered.}
        skills: {description: Where more skills come from.}
        delegates: {description: The coding programs that it may hand tasks to.}
        repo: {type: string, description: Cloned into its sandbox.}
        ref: {type: string}
        context_tokens: {type: integer, default: 120000}
        sandbox:
          description: The id or name of one to borrow, or what its own is made from.
          type: [string, object]
        limits:
          type: object
          description: Of each turn.
          properties:
            steps: {type: integer, default: 200}
            time_s: {type: integer, default: 3600}
            tokens: {type: integer}
    AgentMessage:
      type: object
      required: [text]
      properties:
        text: {type: string}
        model: {type: string}
        id: {type: string, description: A message with an earlier one's id is that one.}
        attachments:
          type: array
          items:
            type: object
            required: [name, data]
            properties:
              name: {type: string}
              media_type: {type: string}
              data: {type: string, contentEncoding: base64}
    AgentTotals:
      type: object
      required: [steps, input_tokens, output_tokens, cpu_ms, memory_mb_s]
      properties:
        steps: {type: integer}
        input_tokens: {type: integer}
        output_tokens: {type: integer}
        cpu_ms: {type: integer}
        memory_mb_s: {type: number}
    AgentOutcome:
      type: object
      required: [turn, status, totals]
      properties:
        turn: {type: integer}
        status: {enum: [completed, failed, stopped, stuck, limit]}
        text: {type: [string, "null"], description: The model's last words.}
        error: {type: [string, "null"]}
        result: {type: [object, "null"], description: "Its kind's, with any `diff` and `changes`."}
        totals: {$ref: "#/components/schemas/AgentTotals"}
    Agent:
      type: object
      required: [id, name, kind, state, parent, sandbox, turns, queued, totals, events, created_at,
                 updated_at]
      properties:
        id: {type: string}
        name: {type: [string, "null"]}
        kind: {type: string}
        title: {type: [string, "null"], description: The first line of its first message.}
        state: {enum: [idle, working, waiting]}
        last_status: {type: [string, "null"], description: The status of its latest outcome.}
        parent: {type: [string, "null"]}
        sandbox: {type: [string, "null"]}
        spec: {type: object, description: With its secrets hidden.}
        turns: {type: integer}
        queued: {type: integer}
        pending:
          type: array
          items:
            type: object
            required: [call, tool, arguments]
            properties: {call: {type: string}, tool: {type: string}, arguments: {type: object}}
        last: {oneOf: [{$ref: "#/components/schemas/AgentOutcome"}, {type: "null"}]}
        totals: {$ref: "#/components/schemas/AgentTotals"}
        events: {type: integer, description: The number of the latest.}
        created_at: {$ref: "#/components/schemas/Time"}
        updated_at: {$ref: "#/components/schemas/Time"}
