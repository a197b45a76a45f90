paths:
  /mcp:
    post:
      summary: Send a Model Context Protocol message
      description: MCP's streamable HTTP transport. The query counts only for `initialize`.
      parameters:
        - name: sandbox
          in: query
          schema: {type: string}
          description: The session's sandbox, made if need be and kept. By default one of its own.
        - {name: image, in: query, schema: {type: string}, description: For a sandbox that it makes.}
        - &session
          name: Mcp-Session-Id
          in: header
          schema: {type: string}
          description: From the answer to `initialize`.
        - {name: MCP-Protocol-Version, in: header, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: [object, array], description: A JSON-RPC 2.0 message or a batch.}
      responses:
        "200":
          description: The response; for a call that takes over a second, at the end of a stream.
          content:
            application/json: {schema: {type: [object, array]}}
            text/event-stream: {schema: {type: string}}
        "202": {description: The message needs no response.}
        "4XX": &refusal
          description: A JSON-RPC error, unless the request was refused before it was read.
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Error"
                  - {type: object, required: [jsonrpc, id, error]}
        "5XX": *refusal
    get:
      summary: Learn that MCP has no stream of its own here
      responses:
        "405": {description: The server sends nothing but in answer to a POST.}
    delete:
      summary: End an MCP session, its calls and its own sandbox
      parameters: [*session]
      responses:
        "204": {description: It has ended.}
        "4XX": *refusal
