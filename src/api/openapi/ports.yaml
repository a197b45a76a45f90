paths:
  /v1/sandbox/{sandbox}/ports:
    post:
      summary: Give a port a preview URL, or get the one that it has
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [port]
              properties:
                port: {type: integer, minimum: 1, maximum: 65535}
                token: {type: string, pattern: "^[a-z0-9_]{1,30}$", description: Random by default.}
                keep_host:
                  type: boolean
                  description: Show the server the preview's own Host and Origin, not localhost's.
      responses:
        "200":
          description: The preview. Whoever has its URL is let in.
          content: {application/json: {schema: {$ref: "#/components/schemas/Preview"}}}
    get:
      summary: List previews and tunnels
      responses:
        "200":
          description: By port.
          content:
            application/json:
              schema:
                type: object
                required: [ports]
                properties:
                  ports: {type: array, items: {$ref: "#/components/schemas/Preview"}}
  /v1/sandbox/{sandbox}/ports/{port}:
    delete:
      summary: Revoke a port's preview and tunnel, and cut their connections
      responses:
        "204": {description: Revoked.}
  /v1/sandbox/{sandbox}/ports/{port}/connect:
    get:
      summary: Carry plain TCP to a port, exposed or not
      parameters:
        - {name: Upgrade, in: header, required: true, schema: {const: tcp}}
      responses:
        "101": {description: "What follows is the port's bytes, both ways. Each way ends by itself."}
  /v1/sandbox/{sandbox}/tunnel/{port}:
    post:
      summary: Give a port a URL, as the bridge does
      description: The port is from 1024 to 65535, and not 3000.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                name: {type: string, description: One DNS label. Makes the host NAME.DOMAIN.}
      responses:
        "200":
          description: The tunnel, new or as it was.
          content:
            application/json:
              schema:
                type: object
                required: [id, port, url, hostname, createdAt]
                properties:
                  id: {type: string}
                  port: {type: integer}
                  url: {type: string}
                  hostname: {type: string}
                  createdAt: {type: string, format: date-time}
                  name: {type: string}
    delete:
      summary: Take a port's tunnel away
      responses:
        "204": {description: It has none now.}

components:
  schemas:
    Preview:
      type: object
      required: [port, url, hostname, token, name, tunnel, keep_host, created_at]
      properties:
        port: {type: integer}
        url: {type: string}
        hostname: {type: string}
        token: {type: [string, "null"]}
        name: {type: [string, "null"]}
        tunnel: {type: boolean}
        keep_host: {type: boolean}
        created_at: {type: string, format: date-time}
