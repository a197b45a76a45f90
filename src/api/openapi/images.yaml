paths:
  /v1/images:
    get:
      summary: List the tenant's images, by name
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}}
        - {$ref: "#/components/parameters/Cursor"}
      responses:
        "200":
          description: A page, by default of all of them. The built-in `host` is not listed.
          content:
            application/json:
              schema:
                type: object
                required: [images, next_cursor]
                properties:
                  next_cursor: {$ref: "#/components/schemas/NextCursor"}
                  images: {type: array, items: {$ref: "#/components/schemas/Image"}}
  /v1/images/{image}:
    get:
      summary: Describe an image
      responses: &described
        "200":
          description: The image.
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
    put:
      summary: Import an image, replacing any of that name
      parameters:
        - {name: tag, in: query, schema: {type: string}, description: Picks among several images.}
        - &start
          name: start
          in: query
          schema: {type: string}
          description: Runs at every start and wake. A line for the shell, or a JSON array.
        - &ready
          name: ready
          in: query
          schema: {type: string}
          description: Calls wait until it succeeds. A line for the shell, or a JSON array.
        - &ready_timeout
          name: ready_timeout_s
          in: query
          schema: {type: integer, minimum: 1, maximum: 600, default: 60}
      requestBody:
        required: true
        description: >-
          A tar archive of an OCI layout, from `docker save`, or of a root file system. It may be
          in gzip, zstd or xz.
        content: &archive {application/octet-stream: {}}
      responses: *described
    delete:
      summary: Remove an image
      responses:
        "204": {description: The name is gone. Sandboxes that were started from it keep their files.}
  /v1/images/{image}/build:
    post:
      summary: Build an image from a Dockerfile, replacing any of that name
      parameters:
        - {name: dockerfile, in: query, schema: {type: string, default: Dockerfile}}
        - {name: args, in: query, schema: {type: string}, description: "A JSON object, for ARG."}
        - {name: no_cache, in: query, schema: {type: boolean}}
        - *start
        - *ready
        - *ready_timeout
      requestBody:
        required: true
        description: The context, as a tar archive that holds the Dockerfile.
        content: *archive
      responses:
        "200":
          description: >-
            Events: `step` (number, count, line, instruction, cached), `stdout` and `stderr` in
            base64, and last `image` or `error`.
          content: {text/event-stream: {schema: {type: string}}}

components:
  schemas:
    Image:
      type: object
      required: [name, id, created_at, size, layers, on_host, config]
      properties:
        name: {type: string}
        id: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        size: {type: integer, description: Bytes in the files of all its layers.}
        layers: {type: integer}
        on_host: {type: boolean, description: Whether it was built on the host image.}
        config:
          type: object
          properties:
            env: {$ref: "#/components/schemas/Strings"}
            workdir: {type: string}
            user: {type: string}
            start: &words {type: array, items: {type: string}}
            ready: *words
            ready_timeout_s: {type: integer}
            shell: *words
            entrypoint: *words
            cmd: *words
            labels: {$ref: "#/components/schemas/Strings"}
            ports: {type: object, description: 'Its keys are like "80/tcp".'}
