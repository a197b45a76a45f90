# The OpenAPI document, a file for each area, merged in this order. An entry needs its `summary`,
# query and header `parameters`, `requestBody` and successful `responses`. The route table supplies
# the rest: operationId, x-runtime, security, the path's parameters and the error response.
openapi_files = files(
  'server.yaml',
  'pages.yaml',
  'sandboxes.yaml',
  'exec.yaml',
  'files.yaml',
  'tools.yaml',
  'code.yaml',
  'egress.yaml',
  'budgets.yaml',
  'header_rules.yaml',
  'ports.yaml',
  'apps.yaml',
  'mounts.yaml',
  'volumes.yaml',
  'images.yaml',
  'checkpoints.yaml',
  'services.yaml',
  'remotes.yaml',
  'repairs.yaml',
  'agents.yaml',
  'delegations.yaml',
  'mcp.yaml',
  'lab.yaml',
  'operations.yaml',
  'e2b.yaml',
)
openapi_source = custom_target(
  'openapi', input: openapi_files, output: 'openapi_files.c', capture: true,
  command: [embed, 'openapi_files', '@INPUT@'],
)
