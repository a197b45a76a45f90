paths:
  /v1/sandbox/{sandbox}/mount:
    post:
      summary: Mount an S3 bucket, or renew the credentials of one that is mounted
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [mountPath, options]
              properties:
                mountPath: {type: string, description: Absolute. It is made if it is missing.}
                bucket: {type: string, description: Needs options.endpoint.}
                binding: {type: string, description: "Instead: a bucket of the server's settings."}
                options:
                  type: object
                  properties:
                    endpoint: {type: string}
                    region: {type: string}
                    prefix: {type: string}
                    readOnly: {type: boolean, default: false}
                    credentials:
                      type: object
                      required: [accessKeyId, secretAccessKey]
                      properties:
                        accessKeyId: {type: string}
                        secretAccessKey: {type: string}
                        sessionToken: {type: string}
                    s3fsOptions: {type: array, items: {type: string}}
                    credentialProxy: {type: boolean, description: Keys stay outside either way.}
      responses:
        "200": {$ref: "#/components/responses/Ok"}
  /v1/sandbox/{sandbox}/unmount:
    post:
      summary: Unmount a bucket, and remove its directory if that is empty
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [mountPath]
              properties:
                mountPath: {type: string}
                force: {type: boolean, default: false, description: Even if it is in use.}
      responses:
        "200": {$ref: "#/components/responses/Ok"}
  /v1/sandbox/{sandbox}/mounts:
    get:
      summary: List the sandbox's mounts
      responses:
        "200":
          description: By path.
          content:
            application/json:
              schema:
                type: object
                required: [mounts]
                properties:
                  mounts:
                    type: array
                    items:
                      type: object
                      required: [mountPath, readOnly, state]
                      properties:
                        mountPath: {type: string}
                        binding: {type: [string, "null"]}
                        bucket: {type: [string, "null"]}
                        endpoint: {type: [string, "null"]}
                        prefix: {type: [string, "null"]}
                        readOnly: {type: boolean}
                        state: {enum: [mounted, asleep, failing, failed]}
                        error: {type: [string, "null"]}
