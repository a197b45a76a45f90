paths:
  /v1/sandbox/{sandbox}/checkpoints:
    post:
      summary: Checkpoint the sandbox's files
      requestBody: &label
        content:
          application/json:
            schema:
              type: object
              properties:
                name: {type: string, description: Unique among the sandbox's checkpoints.}
                expires_s: {type: integer, minimum: 0, description: Seconds from now; 0 for never.}
      responses: &described
        "200":
          description: The checkpoint.
          content: {application/json: {schema: {$ref: "#/components/schemas/Checkpoint"}}}
    get:
      summary: List the sandbox's checkpoints, newest first
      parameters:
        - &limit {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000}}
        - &cursor {name: cursor, in: query, schema: {type: string}}
      responses: &page
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [checkpoints, next_cursor]
                properties:
                  checkpoints: {type: array, items: {$ref: "#/components/schemas/Checkpoint"}}
                  next_cursor: &optional {type: [string, "null"]}
  /v1/sandbox/{sandbox}/checkpoints/{checkpoint}:
    get:
      summary: Describe one of the sandbox's checkpoints, by id or name
      responses: *described
    patch:
      summary: Change the name or expiry of one of the sandbox's checkpoints
      requestBody: *label
      responses: *described
    delete:
      summary: Delete one of the sandbox's checkpoints
      responses: &deleted
        "204": {description: It is gone. Sandboxes that were started from it keep their files.}
  /v1/sandbox/{sandbox}/restore:
    post:
      summary: End the sandbox's processes and go back to a checkpoint
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [checkpoint]
              properties:
                checkpoint: {type: string, description: "An id, or the name of one of its own."}
      responses:
        "200":
          description: It has the checkpoint's files.
          content:
            application/json:
              schema:
                type: object
                required: [ok, undo]
                properties:
                  ok: {type: boolean}
                  undo: {type: string, description: A new checkpoint of the files as they were.}
  /v1/sandbox/{sandbox}/fork:
    post:
      summary: Start an independent sandbox with the same files
      requestBody:
        description: What is left out is as in the parent, but for the name and the timeout.
        content:
          application/json:
            schema:
              type: object
              properties:
                name: {type: string}
                instance_type: {type: string}
                env: {$ref: "#/components/schemas/Strings"}
                git_remote: {$ref: "#/components/schemas/RemoteField"}
                metadata: {$ref: "#/components/schemas/Strings"}
                network: {$ref: "#/components/schemas/Network"}
                header_rules: {$ref: "#/components/schemas/HeaderRules"}
                services: {$ref: "#/components/schemas/Grants"}
                timeout_s: {type: integer, minimum: 0}
                on_timeout: {enum: [delete, pause, pause_files], default: delete}
                auto_resume: {type: boolean, default: true}
                budget: {$ref: "#/components/schemas/TokenLimit"}
                run: {type: string, description: A shared budget that it is also charged to.}
                idle_s: {type: integer, minimum: 0}
                ephemeral: {type: boolean}
      responses:
        "200":
          description: The fork runs. It has none of the parent's processes.
          content:
            application/json:
              schema: {type: object, required: [id], properties: {id: {type: string}}}
  /v1/sandbox/{sandbox}/diff:
    get:
      summary: Show what changed between two checkpoints, or since one
      parameters:
        - name: from
          in: query
          schema: {type: string}
          description: A checkpoint, `image` or `now`. By default the last checkpoint, or the image.
        - {name: to, in: query, schema: {type: string, default: now}, description: A checkpoint.}
        - name: path
          in: query
          schema: {type: string, default: /}
          description: Only what is at or below it. The patch's names start from here.
        - name: exclude
          in: query
          schema: {type: string}
          description: Globs, one a line, for paths below `path` to leave out.
        - {name: names_only, in: query, schema: {type: boolean}, description: Leave the patch empty.}
      responses:
        "200":
          description: The changes.
          content:
            application/json:
              schema:
                type: object
                required: [from, to, changes, diff, truncated]
                properties:
                  from: {type: string}
                  to: {type: string}
                  changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
                  diff: {type: string, description: A patch that `git apply` takes.}
                  truncated: {type: boolean, description: Whether a limit cut either short.}
  /v1/checkpoints:
    get:
      summary: List the tenant's checkpoints, newest first
      parameters:
        - name: sandbox
          in: query
          schema: {type: string}
          description: The id of a sandbox, which may have been deleted.
        - *limit
        - *cursor
      responses: *page
  /v1/checkpoints/import:
    post:
      summary: Import a checkpoint from an exported file
      parameters:
        - {name: expires_s, in: query, schema: {type: integer, minimum: 0}}
      requestBody:
        required: true
        content: &bytes {application/octet-stream: {}}
      responses: *described
  /v1/checkpoints/{checkpoint}:
    get:
      summary: Describe a checkpoint
      responses: *described
    patch:
      summary: Change a checkpoint's name or expiry
      requestBody: *label
      responses: *described
    delete:
      summary: Delete a checkpoint
      responses: *deleted
  /v1/checkpoints/{checkpoint}/file/{path}:
    get:
      summary: Read any file as of a checkpoint
      responses:
        "200": {description: The file's bytes., content: *bytes}
  /v1/checkpoints/{checkpoint}/export:
    get:
      summary: Export a checkpoint, with its image, as one file
      responses:
        "200": {description: The file. A connection that is cut means a failure., content: *bytes}
  /v1/checkpoints/{checkpoint}/image:
    post:
      summary: Make an image of a checkpoint, replacing any of that name
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [name], properties: {name: {type: string}}}
      responses:
        "200":
          description: The image.
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
  /v1/gc:
    post:
      summary: Free the space of all that nothing needs
      responses:
        "200":
          description: What this call freed. The server also collects by itself.
          content:
            application/json:
              schema:
                type: object
                required: [checkpoints, objects, bytes]
                properties:
                  checkpoints: {type: integer}
                  objects: {type: integer}
                  bucket_bytes: {type: integer, description: Only in a cluster.}
                  bytes: {type: integer}
  /v1/backup:
    post:
      summary: Back up all that the server keeps
      parameters:
        - name: without
          in: query
          description: Ids of sandboxes or volumes whose own files are left out, with commas between.
          schema: {type: string}
      responses:
        "200":
          description: The backup, for `bothy restore`. A failure after its start cuts the connection.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
  /v1/fsck:
    post:
      summary: Verify every stored object
      responses:
        "200":
          description: What was checked, and what is damaged.
          content:
            application/json:
              schema:
                type: object
                required: [ok, checkpoints, objects, bytes, damage, truncated]
                properties:
                  ok: {type: boolean}
                  checkpoints: {type: integer}
                  objects: {type: integer}
                  bytes: {type: integer}
                  truncated: {type: boolean}
                  damage:
                    type: array
                    items:
                      type: object
                      required: [checkpoint, path, message]
                      properties: {checkpoint: *optional, path: *optional, message: {type: string}}

components:
  schemas:
    Checkpoint:
      type: object
      required: [id, name, sandbox, parent, image, created_at, expires_at, size, stored]
      properties:
        id: {type: string}
        name: *optional
        sandbox: {type: [string, "null"], description: Null for an import.}
        parent: *optional
        image: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {type: [string, "null"], format: date-time}
        size: {type: integer, description: Bytes in the files that differ from the image's.}
        stored: {type: integer, description: Bytes that it added to the store.}
    Change:
      type: object
      required: [path, status, type, old, new]
      properties:
        path: {type: string}
        path_base64: {type: string, description: Only for a path that is not UTF-8.}
        status: {type: string, enum: [added, deleted, modified]}
        type: &type {type: string, enum: [file, directory, symlink, other]}
        old: &side
          type: [object, "null"]
          required: [type, mode, uid, gid, size]
          properties:
            type: *type
            mode: {type: string, description: In octal.}
            uid: {type: integer}
            gid: {type: integer}
            size: {type: integer}
            target: {type: string, description: "A symlink's, if that is UTF-8."}
        new: *side
        omitted:
          type: string
          enum: [binary, too_large, git_directory, diff_full]
          description: Why the patch lacks this change, if it does.
