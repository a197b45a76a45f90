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
                instance_type: {type: string, description: One of the server's settings.}
                env: {$ref: "#/components/schemas/Strings"}
                metadata: {$ref: "#/components/schemas/Strings"}
                timeout_s:
                  type: number
                  minimum: 0
                  description: Seconds until it is deleted. 0, the default, is never.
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
  /v1/sandbox/{sandbox}:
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
