paths:
  /v1/sandbox/{sandbox}/file/{path}:
    get:
      summary: Read a file
      description: The path is absolute but for its first slash, and lies under workspace/.
      parameters:
        - {name: checkpoint, in: query, schema: {type: string}, description: Read it as of this.}
      responses:
        "200":
          description: The file's bytes.
          content: {application/octet-stream: {}}
    put:
      summary: Write a file, whole or not at all
      requestBody:
        content: {application/octet-stream: {}}
      responses:
        "200": {$ref: "#/components/responses/Ok"}
  /v1/sandbox/{sandbox}/persist:
    post:
      summary: Download the workspace
      parameters:
        - name: excludes
          in: query
          schema: {type: string}
          description: Patterns to leave out, from the workspace's root, with commas between.
        - name: path
          in: query
          schema: {type: string, default: /workspace}
          description: The absolute path of a directory or a file to pack instead.
        - name: user
          in: query
          schema: {type: string}
          description: Who reads the files.
      responses:
        "200":
          description: A tar archive.
          content: {application/octet-stream: {}}
  /v1/sandbox/{sandbox}/hydrate:
    post:
      summary: Unpack a tar archive over the workspace
      parameters:
        - name: path
          in: query
          schema: {type: string, default: /workspace}
          description: The absolute path of a directory to unpack over instead.
        - name: user
          in: query
          schema: {type: string}
          description: Who writes the files.
      requestBody:
        required: true
        content: {application/octet-stream: {}}
      responses:
        "200": {$ref: "#/components/responses/Ok"}
