paths:
  /v1/sandbox/{sandbox}/header-rules:
    put:
      summary: Replace the headers that are added to a sandbox's HTTPS requests
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [header_rules]
              properties: {header_rules: {$ref: "#/components/schemas/HeaderRules"}}
      responses:
        "200":
          description: They apply from the next request on.
          content:
            application/json:
              schema:
                type: object
                required: [header_rules]
                properties: {header_rules: {$ref: "#/components/schemas/HeaderRulesShown"}}

components:
  schemas:
    HeaderRules:
      type: object
      description: By a host's name, with :PORT unless that is 443. A rule allows nothing by itself.
      additionalProperties:
        type: object
        required: [headers]
        properties:
          headers: {$ref: "#/components/schemas/Strings"}
          redact: {type: boolean, default: true, description: Hide the values in replies.}
    HeaderRulesShown:
      type: object
      description: The headers' names alone. Left out of lists.
      additionalProperties:
        type: object
        properties:
          headers: {type: array, items: {type: string}}
          redact: {type: boolean}
