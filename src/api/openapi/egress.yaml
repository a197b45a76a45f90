paths:
  /v1/sandbox/{sandbox}/network:
    get:
      summary: What the sandbox may reach, and what it has reached
      description: Does not wake it.
      responses: &network
        "200":
          description: The policy, the counters and the latest decisions.
          content: {application/json: {schema: {$ref: "#/components/schemas/NetworkReport"}}}
    put:
      summary: Replace the sandbox's network policy
      description: >-
        Applies at once, and cuts the open connections that it forbids. The policy by itself is
        taken as a body too. 403 if it asks for what the tenant's ceiling refuses.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [network]
              properties:
                network: {$ref: "#/components/schemas/Network"}
      responses: *network

components:
  schemas:
    Network:
      description: Where a sandbox may connect. Private addresses are refused in any case.
      oneOf:
        - {type: string, enum: [none, public]}
        - type: object
          additionalProperties: false
          properties:
            allow: &places
              type: [array, "null"]
              maxItems: 1000
              items:
                type: string
                description: A name, *.name, *, an address or a CIDR; then perhaps :PORT or :LOW-HIGH.
            deny: *places
            except: *places
            max_bytes: &cap
              type: [integer, "null"]
              minimum: 1
              description: In the sandbox's life. Bytes count both ways.
            max_connections: *cap
    NetworkReport:
      type: object
      required: [network, ceiling, counters, decisions]
      properties:
        network: {$ref: "#/components/schemas/Network"}
        ceiling: {description: "The tenant's, in the same form; null if it has none."}
        counters:
          type: object
          properties:
            bytes_sent: {type: integer}
            bytes_received: {type: integer}
            connections: {type: integer}
            refused: {type: integer, description: Connections. Lookups are not counted.}
        decisions:
          type: array
          description: The latest 50 from the audit log, newest first.
          items:
            type: object
            properties:
              time: {type: string, format: date-time}
              result: {type: string, enum: [allowed, refused, failed, cut]}
              detail: {type: string}
