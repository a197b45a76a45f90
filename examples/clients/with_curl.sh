#!/bin/bash
# The HTTP API with nothing but curl: make a sandbox, put a file in it, and run that.
set -euo pipefail

api() {
    curl --silent --show-error --fail-with-body -H "Authorization: Bearer $BOTHY_API_KEY" \
        "$BOTHY_URL/v1/sandbox$1" "${@:2}"
}

id=$(api '' -X POST | cut -d '"' -f 4)
trap 'api "/$id" -X DELETE' EXIT

api "/$id/file/workspace/hello.py" -X PUT -d 'print(6 * 7)' -o /dev/null

# The answer is a stream of events, whose output is in base64.
api "/$id/exec" -d '{"argv": ["python3", "hello.py"]}' |
    sed -n '/^event: stdout/{n;s/^data: //p}' | base64 --decode
