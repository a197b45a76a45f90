paths:
  /v1/sandbox/{sandbox}/mount:
    post:
      summary: Mount a bucket (not implemented)
      responses: &absent
        "501": {$ref: "#/components/responses/NotImplemented"}
  /v1/sandbox/{sandbox}/unmount:
    post:
      summary: Unmount a bucket (not implemented)
      responses: *absent

components:
  responses:
    NotImplemented:
      description: Always, with the code not_implemented. Sandboxes have no network.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
