# Each tool's summary and request come from sandbox/tools/list.c.
paths:
  /v1/sandbox/{sandbox}/tools/read:
    post:
      responses:
        "200":
          description: The contents.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/BoundedReply"}]
                properties:
                  content: {type: string}
                  encoding: {type: string}
                  size: {type: integer}
                  binary: {type: boolean}
                  lossy: {type: boolean}
                  start_line: {type: integer}
                  end_line: {type: integer}
                  total_lines: {type: integer}
                  next_offset: {type: integer}
  /v1/sandbox/{sandbox}/tools/write:
    post:
      responses:
        "200":
          description: Written.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/ToolReply"}]
                properties:
                  created: {type: boolean}
                  size: {type: integer}
  /v1/sandbox/{sandbox}/tools/edit:
    post:
      responses:
        "200":
          description: Edited.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/ToolReply"}]
                properties:
                  replacements: {type: integer}
                  line: {type: integer}
                  size: {type: integer}
  /v1/sandbox/{sandbox}/tools/grep:
    post:
      responses:
        "200":
          description: The matches, or with files_only the files.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/BoundedReply"}]
                properties:
                  matches: {type: array, items: {$ref: "#/components/schemas/Match"}}
                  files: {type: array, items: {type: string}}
                  files_searched: {type: integer}
                  binary_files: {type: integer}
  /v1/sandbox/{sandbox}/tools/find:
    post:
      responses:
        "200":
          description: The entries, each with only its path and type.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/BoundedReply"}]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
  /v1/sandbox/{sandbox}/tools/ls:
    post:
      responses:
        "200":
          description: The entries.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/BoundedReply"}]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
  /v1/sandbox/{sandbox}/tools/stat:
    post:
      responses:
        "200":
          description: Its description.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/ToolReply"}]
                properties:
                  entry: {$ref: "#/components/schemas/Entry"}
  /v1/sandbox/{sandbox}/tools/mkdir:
    post:
      responses:
        "200":
          description: The directory is there.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/ToolReply"}]
                properties:
                  created: {type: boolean}
                  entry: {$ref: "#/components/schemas/Entry"}
  /v1/sandbox/{sandbox}/tools/move:
    post:
      responses:
        "200":
          description: Moved.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/ToolReply"}]
                properties:
                  entry: {$ref: "#/components/schemas/Entry"}
  /v1/sandbox/{sandbox}/tools/delete:
    post:
      responses:
        "200":
          description: It is gone.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/ToolReply"}]
                properties:
                  deleted: {type: boolean}
  /v1/sandbox/{sandbox}/git/clone:
    post:
      responses:
        "200":
          description: Cloned.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/GitHead"}]
                properties:
                  path: {type: string}
  /v1/sandbox/{sandbox}/git/status:
    post:
      responses:
        "200":
          description: The status.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/GitHead"}]
                properties:
                  upstream: {type: [string, "null"]}
                  ahead: {type: integer}
                  behind: {type: integer}
                  clean: {type: boolean}
                  files: {type: array, items: {$ref: "#/components/schemas/GitStatus"}}
                  truncated: {type: boolean}
  /v1/sandbox/{sandbox}/git/diff:
    post:
      responses:
        "200":
          description: The changes.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/ToolReply"}]
                properties:
                  files: {type: array, items: {$ref: "#/components/schemas/GitChange"}}
                  patch: {type: string}
                  encoding: {enum: [utf-8, base64]}
                  truncated: {type: boolean}
  /v1/sandbox/{sandbox}/git/commit:
    post:
      responses:
        "200":
          description: Committed.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/GitHead"}]
  /v1/sandbox/{sandbox}/git/push:
    post:
      responses:
        "200":
          description: Pushed.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/GitHead"}]
                properties:
                  ref: {type: string}
                  result: {enum: [created, updated, forced, up_to_date]}
  /v1/sandbox/{sandbox}/tools/watch:
    post:
      responses:
        "200":
          description: >-
            Events with JSON data: watching, once; then change {type, path, relative_path,
            is_directory, entry?},
            skipped {path, reason} and overflow; and error {error, code} if the watch cannot go on.
          content: {text/event-stream: {}}

components:
  schemas:
    ToolReply:
      type: object
      properties:
        runtime: {enum: [builtin, linux]}
    BoundedReply:
      allOf: [{$ref: "#/components/schemas/ToolReply"}]
      properties:
        truncated: {type: boolean}
        truncated_by: {enum: [count, bytes, time]}
        skipped: {type: array, items: {$ref: "#/components/schemas/Strings"}}
        skipped_count: {type: integer}
    Entry:
      type: object
      properties:
        name: {type: string}
        path: {type: string}
        type: {enum: [file, directory, symlink, fifo, socket, device]}
        size: {type: integer}
        mode: {type: string, examples: ["0644"]}
        owner: {type: string}
        group: {type: string}
        modified_at: {$ref: "#/components/schemas/Time"}
        target: {type: string}
        target_type: {type: string}
        uid: {type: integer, description: This and all that follow come with `details`.}
        gid: {type: integer}
        accessed_at: {$ref: "#/components/schemas/Time"}
        changed_at: {$ref: "#/components/schemas/Time"}
        target_path: {type: string}
        target_mode: {type: string}
        xattrs: {type: object, additionalProperties: {type: string}}
    Match:
      type: object
      properties:
        path: {type: string}
        line: {type: integer}
        text: {type: string}
        text_truncated: {type: boolean}
        before: {type: array, items: {type: string}}
        after: {type: array, items: {type: string}}
    GitHead:
      allOf: [{$ref: "#/components/schemas/ToolReply"}]
      properties:
        branch: {type: [string, "null"]}
        commit: {type: [string, "null"]}
    GitStatus:
      type: object
      properties:
        path: {type: string}
        staged: {type: string}
        unstaged: {type: string}
        from: {type: string}
    GitChange:
      type: object
      properties:
        path: {type: string}
        change: {type: string}
        from: {type: string}
        additions: {type: integer}
        deletions: {type: integer}
        binary: {type: boolean}
