"""The OpenAPI document, and that the server answers as it says."""

import re

import jsonschema
import openapi_spec_validator
import pytest

from harness import declared_routes


@pytest.fixture(scope="module")
def document(server):
    return server.get("/v1/openapi.json")


def test_it_is_valid(document):
    assert document["openapi"] == "3.1.0"
    openapi_spec_validator.validate(document)


def test_it_has_exactly_the_routes_of_the_table(document):
    described = {
        (method.upper(), path)
        for path, item in document["paths"].items()
        for method in item
        if method != "parameters"
    }
    rows = declared_routes() + declared_routes("src/api/e2b/routes.c")
    assert described == {
        (method, re.sub(r"[:*](\w+)", r"{\1}", pattern)) for method, pattern, _ in rows
    }


@pytest.mark.parametrize(
    "path", ["/v1/sandbox", "/v1/sandbox/{sandbox}", "/v1/pool/stats", "/v1/keys", "/v1/audit"]
)
def test_answers_fit_their_schemas(server, sandbox, document, path):
    server.tenant("schemas")
    content = document["paths"][path]["get"]["responses"]["200"]["content"]
    schema = {**content["application/json"]["schema"], "components": document["components"]}
    jsonschema.validate(server.get(path.format(sandbox=sandbox.id)), schema)


@pytest.mark.parametrize("path", ["/v1/openapi", "/v1/openapi.html"])
def test_the_page_stands_alone(server, document, path):
    response = server.request("GET", f"{path}?token={server.key}", key=None)
    page = response.body.decode()
    assert (response.status, response.headers.get_content_type()) == (200, "text/html")
    assert all(f"<code>{route}</code>" in page for route in document["paths"])
    assert "<script" not in page
    assert server.key not in page
    assert set(re.findall(r'href="#?([^"]*)"', page)) <= set(re.findall(r'id="([^"]*)"', page))


def test_a_token_opens_only_the_document(server):
    assert server.request("GET", f"/v1/openapi.json?token={server.key}", key=None).status == 200
    assert server.request("GET", "/v1/openapi.json?token=wrong", key=None).status == 401
    assert server.request("GET", f"/v1/pool/stats?token={server.key}", key=None).status == 401


def test_replies_name_their_runtime(server, sandbox):
    replies = [
        sandbox.request("POST", "/exec", {"argv": ["true"]}),
        sandbox.request("GET", "/file/workspace/missing"),
        sandbox.request("GET", ""),
    ]
    assert [reply.headers["Bothy-Runtime"] for reply in replies] == ["linux", "builtin", "none"]


def test_a_policy_that_is_given_back_fits_its_schema(sandbox, document):
    answer = sandbox.request("PUT", "/network", {"network": {"deny": None, "max_bytes": None}})
    schema = {"$ref": "#/components/schemas/NetworkReport", "components": document["components"]}
    jsonschema.validate(answer.json(), schema)


def test_a_refusal_in_json_rpc_fits_its_schema(server, document):
    answer = server.request("POST", "/mcp", b"{}", headers={"Content-Type": "application/json"})
    content = document["paths"]["/mcp"]["post"]["responses"][f"{answer.status // 100}XX"]["content"]
    schema = {**content["application/json"]["schema"], "components": document["components"]}
    jsonschema.validate(answer.json(), schema)
