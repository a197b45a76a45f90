paths:
  /v1/remotes:
    post:
      summary: Create a git remote, or get the one that has this name
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: &name {type: string, pattern: "^[A-Za-z0-9._-]{1,100}$"}
      responses: &described
        "200":
          description: The remote.
          content: {application/json: {schema: {$ref: "#/components/schemas/Remote"}}}
    get:
      summary: List the tenant's git remotes, newest first
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [remotes, next_cursor]
                properties:
                  remotes: {type: array, items: {$ref: "#/components/schemas/Remote"}}
                  next_cursor: {type: [string, "null"]}
  /v1/remotes/{remote}:
    get:
      summary: Describe a git remote
      responses: *described
    delete:
      summary: Delete a git remote and all that was pushed to it
      responses:
        "204": {description: It is gone.}
  /v1/remotes/{remote}/info/refs:
    get:
      summary: List refs, for git
      description: &git >-
        Git's smart HTTP protocol. The key may be the password of Basic authentication. Errors other
        than 401 are plain text.
      parameters:
        - name: service
          in: query
          required: true
          schema: {enum: [git-upload-pack, git-receive-pack]}
      responses:
        "200":
          description: The refs, or in version 2 the capabilities.
          content:
            application/x-git-upload-pack-advertisement: {}
            application/x-git-receive-pack-advertisement: {}
        "4XX": &refusal
          description: A refusal, for git to show.
          content:
            text/plain: {}
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        "5XX": *refusal
  /v1/remotes/{remote}/git-upload-pack:
    post:
      summary: Fetch, for git
      description: *git
      requestBody: {required: true, content: {application/x-git-upload-pack-request: {}}}
      responses:
        "200": {description: Git's answer., content: {application/x-git-upload-pack-result: {}}}
        "4XX": *refusal
        "5XX": *refusal
  /v1/remotes/{remote}/git-receive-pack:
    post:
      summary: Push, for git
      description: *git
      requestBody: {required: true, content: {application/x-git-receive-pack-request: {}}}
      responses:
        "200": {description: Git's answer., content: {application/x-git-receive-pack-result: {}}}
        "4XX": *refusal
        "5XX": *refusal
  /v1/sandbox/{sandbox}/git-remote:
    put:
      summary: Give a sandbox a git remote, in place of any that it has
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RemoteWanted"}}}
      responses:
        "200":
          description: What it has now.
          content: {application/json: {schema: {$ref: "#/components/schemas/RemoteGiven"}}}
    delete:
      summary: Take a sandbox's git remote away
      responses:
        "204": {description: It has none. The remote itself stays.}

components:
  schemas:
    Remote:
      type: object
      required: [id, name, path, size, created_at]
      properties:
        id: {type: string}
        name: {type: string}
        path: {type: string, description: "After the server's URL, it makes the one to clone."}
        size: {type: integer, description: "Bytes on the disk, as last measured."}
        created_at: {$ref: "#/components/schemas/Time"}
    RemoteWanted:
      type: object
      description: The remote is made if need be.
      required: [name]
      additionalProperties: false
      properties:
        name: *name
        read_only: {type: boolean, default: false}
    RemoteField:
      description: A remote's name, or the same with options, or false for none.
      oneOf: [*name, {$ref: "#/components/schemas/RemoteWanted"}, {const: false}]
    RemoteGiven:
      type: [object, "null"]
      required: [name, read_only, url]
      properties:
        name: {type: string}
        read_only: {type: boolean}
        url: {type: string, description: "Inside the sandbox, where it is in BOTHY_GIT_REMOTE."}
