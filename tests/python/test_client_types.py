"""The Python client's types against the OpenAPI document, so that neither drifts from the other."""

import dataclasses
import json
import subprocess
import types
import typing

import pytest
from conftest import BINARY
from hotbed import _results
from hotbed._request import RunOptions

# The schema that describes a class, where their names differ.
SCHEMA_NAMES = {
    "Output": "ListedOutput",
    "Upload": "FileInfo",
    "Environment": "EnvironmentInfo",
    "UncaughtException": "Exception",
}
# What the client makes up or reshapes.
OWN_CLASSES = {"Displayed", "Update"}
OWN_FIELDS = {("Upload", "name"), ("Run", "code"), ("Environment", "network")}
JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    tuple: "array",
    list: "array",
    dict: "object",
}
CLASSES = [kind for name, kind in vars(_results).items() if dataclasses.is_dataclass(kind) and name not in OWN_CLASSES]


@pytest.fixture(scope="module")
def schemas():
    return json.loads(subprocess.check_output([BINARY, "openapi"]))["components"]["schemas"]


def schema_of(kind, schemas):
    if kind is _results.Snippet:
        variants = schemas["Definition"]["oneOf"]
        return next(variant for variant in variants if variant["properties"]["kind"]["const"] == "Snippet")
    return schemas[SCHEMA_NAMES.get(kind.__name__, kind.__name__)]


def properties_of(schema, schemas):
    inherited = properties_of(schemas[schema["$ref"].rsplit("/")[-1]], schemas) if "$ref" in schema else {}
    return inherited | schema.get("properties", {})


def types_in_schema(schema, schemas):
    """An empty set stands for any type."""
    if schema is True:
        return set()
    if "$ref" in schema:
        return types_in_schema(schemas[schema["$ref"].rsplit("/")[-1]], schemas)
    if variants := schema.get("anyOf") or schema.get("oneOf"):
        return set().union(*(types_in_schema(variant, schemas) for variant in variants))
    found = schema.get("type", [])
    return {found} if isinstance(found, str) else set(found)


def types_in_annotation(annotation):
    if annotation is typing.Any:
        return set()
    if annotation is type(None):
        return {"null"}
    if isinstance(annotation, types.UnionType):
        return set().union(*map(types_in_annotation, typing.get_args(annotation)))
    if dataclasses.is_dataclass(annotation):
        return {"object"}
    return {JSON_TYPES[typing.get_origin(annotation) or annotation]}


@pytest.mark.parametrize("kind", CLASSES)
def test_each_field_of_a_result_is_in_the_document_with_the_same_type(kind, schemas):
    properties = properties_of(schema_of(kind, schemas), schemas)
    fields = [field for field in dataclasses.fields(kind) if (kind.__name__, field.name) not in OWN_FIELDS]
    in_client = {field.name: types_in_annotation(field.type) for field in fields}
    in_document = {name: types_in_schema(properties[name], schemas) for name in in_client if name in properties}
    # Requests and answers share these schemas. A request may also write a size or a time as text, and a size as 1e9.
    for name, found in in_document.items():
        if name.endswith(("_bytes", "_seconds")):
            found.discard("string")
        if name.endswith("_bytes") and "number" in found:
            in_document[name] = found - {"number"} | {"integer"}
    assert in_client == in_document


def test_a_run_has_every_field_that_the_document_has(schemas):
    assert {field.name for field in dataclasses.fields(_results.Run)} == schemas["Run"]["properties"].keys()


def test_each_option_of_a_run_is_in_the_document(schemas):
    assert RunOptions.__annotations__.keys() - schemas["RunRequest"]["properties"].keys() == {"idempotency_key"}
