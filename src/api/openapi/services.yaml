paths:
  /v1/services:
    get:
      summary: List the services that the tenant's sandboxes may be granted
      responses:
        "200":
          description: All of them, without their secrets.
          content:
            application/json:
              schema:
                type: object
                required: [services]
                properties:
                  services: {type: array, items: {$ref: "#/components/schemas/Service"}}
  /v1/sandbox:
    post:
      requestBody: &granting
        content:
          application/json:
            schema:
              properties:
                services: {$ref: "#/components/schemas/Grants"}
  /v1/sandbox/{sandbox}/fork:
    post:
      requestBody: *granting
  /v1/sandbox/{sandbox}/services:
    put:
      summary: Replace a sandbox's services
      description: It holds from the next request on. Commands that start later get the variables.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [services]
              properties:
                services: {$ref: "#/components/schemas/Grants"}
      responses:
        "200":
          description: The sandbox.
          content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}

components:
  schemas:
    Sandbox:
      properties:
        services: {$ref: "#/components/schemas/Grants"}
    Grants:
      type: array
      items: {type: string}
      description: Names of services, in place of the parent's or those granted by default.
    Service:
      type: object
      required: [name, kind, upstream, url, default, env, rules]
      properties:
        name: {type: string}
        kind: {type: string, examples: [http, git]}
        upstream: {type: string}
        url: {type: string, description: Where a sandbox calls it.}
        default: {type: boolean, description: Whether sandboxes have it unless they name theirs.}
        env: {$ref: "#/components/schemas/Strings"}
        rules: {type: object, description: "What it allows, as its kind's settings have it."}
