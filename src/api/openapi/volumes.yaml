paths:
  /v1/volumes:
    post:
      summary: Create a volume
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties: {name: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Volume"}
    get:
      summary: List the tenant's volumes
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema:
                type: object
                properties:
                  volumes: {type: array, items: {$ref: "#/components/schemas/Volume"}}
  /v1/volumes/{volume}:
    get:
      summary: Describe a volume, by id or name
      responses:
        "200": {$ref: "#/components/responses/Volume"}
    delete:
      summary: Delete a volume that no sandbox mounts
      responses:
        "204": {description: It is gone.}
  /v1/sandbox/{sandbox}/volumes:
    get:
      summary: List the volumes that the sandbox mounts
      responses:
        "200":
          description: By path.
          content:
            application/json:
              schema:
                type: object
                properties:
                  volumes:
                    type: array
                    items:
                      type: object
                      properties: {id: {type: string}, name: {type: string}, path: {type: string}}
  /v1/volumes/{volume}/file:
    get:
      summary: Read a file of a volume
      parameters:
        - $ref: "#/components/parameters/VolumePath"
      responses:
        "200": {description: Its bytes., content: {application/octet-stream: {}}}
    put:
      summary: Write a file of a volume, whole or not at all
      parameters:
        - $ref: "#/components/parameters/VolumePath"
        - $ref: "#/components/parameters/VolumeUid"
        - $ref: "#/components/parameters/VolumeGid"
        - $ref: "#/components/parameters/VolumeMode"
        - $ref: "#/components/parameters/VolumeForce"
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        "201": {$ref: "#/components/responses/VolumeEntry"}
  /v1/volumes/{volume}/dir:
    get:
      summary: List a directory of a volume
      parameters:
        - $ref: "#/components/parameters/VolumePath"
        - {name: depth, in: query, schema: {type: integer, default: 1}}
      responses:
        "200":
          description: By path.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: "#/components/schemas/VolumeEntry"}
    post:
      summary: Make a directory in a volume
      parameters:
        - $ref: "#/components/parameters/VolumePath"
        - $ref: "#/components/parameters/VolumeUid"
        - $ref: "#/components/parameters/VolumeGid"
        - $ref: "#/components/parameters/VolumeMode"
        - $ref: "#/components/parameters/VolumeForce"
      responses:
        "201": {$ref: "#/components/responses/VolumeEntry"}
  /v1/volumes/{volume}/path:
    get:
      summary: Describe an entry of a volume
      parameters:
        - $ref: "#/components/parameters/VolumePath"
      responses:
        "200": {$ref: "#/components/responses/VolumeEntry"}
    patch:
      summary: Change the owner or mode of an entry of a volume
      parameters:
        - $ref: "#/components/parameters/VolumePath"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties: {uid: {type: integer}, gid: {type: integer}, mode: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/VolumeEntry"}
    delete:
      summary: Delete an entry of a volume, with all that it holds
      parameters:
        - $ref: "#/components/parameters/VolumePath"
      responses:
        "204": {description: It is gone.}
components:
  securitySchemes:
    VolumeToken: {type: http, scheme: bearer, description: "A volume's token."}
    UploadSignature: {type: apiKey, in: query, name: signature, description: From an upload link.}
  parameters:
    VolumePath: {name: path, in: query, required: true, schema: {type: string}}
    VolumeUid: {name: uid, in: query, schema: {type: integer, default: 1000}}
    VolumeGid: {name: gid, in: query, schema: {type: integer, default: 1000}}
    VolumeMode: {name: mode, in: query, schema: {type: integer}, description: In decimal.}
    VolumeForce:
      name: force
      in: query
      schema: {type: boolean, default: false}
      description: Make missing parents, replace a file, and accept a directory that is there.
  responses:
    Volume:
      description: The volume.
      content: {application/json: {schema: {$ref: "#/components/schemas/Volume"}}}
    VolumeEntry:
      description: The entry.
      content: {application/json: {schema: {$ref: "#/components/schemas/VolumeEntry"}}}
  schemas:
    Volume:
      type: object
      required: [id, name, created_at, bytes, files]
      properties:
        id: {type: string}
        name: {type: string}
        created_at: {type: string}
        bytes: {type: integer, description: As last measured.}
        files: {type: integer}
    VolumeEntry:
      type: object
      required: [name, path, type, size, mode, uid, gid, atime, mtime, ctime]
      properties:
        name: {type: string}
        path: {type: string}
        type: {enum: [file, directory, symlink, unknown]}
        size: {type: integer}
        mode: {type: integer}
        uid: {type: integer}
        gid: {type: integer}
        atime: {type: string}
        mtime: {type: string}
        ctime: {type: string}
        target: {type: string}
