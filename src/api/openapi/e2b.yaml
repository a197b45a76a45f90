components:
  securitySchemes:
    E2bKey: {type: apiKey, in: header, name: X-API-Key, description: An API key.}
    E2bToken:
      type: apiKey
      in: header
      name: X-Access-Token
      description: "A sandbox's envdAccessToken, beside E2b-Sandbox-Id and E2b-Sandbox-Port."
    E2bTrafficToken:
      type: apiKey
      in: header
      name: E2B-Traffic-Access-Token
      description: "A sandbox's trafficAccessToken, beside the same two."
    E2bSignature: {type: apiKey, in: query, name: signature, description: Made from envdAccessToken.}
  responses:
    E2b:
      description: As E2B's specification has it. See docs/e2b.md.
