//! `/openapi.json`. Replies are described from the gRPC messages that they are, and requests in
//! `requests.json`.

mod routes;

use std::sync::LazyLock;

use prost::Message;
use prost_types::{
    DescriptorProto, FieldDescriptorProto, FileDescriptorSet,
    field_descriptor_proto::{Label, Type},
};
use serde_json::{Map, Value, json};
use ysearch_proto::v1::FILE_DESCRIPTOR_SET;

use self::routes::{ROUTES, Route};

const LINES: &str = "application/x-ndjson";

pub static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    let files = FileDescriptorSet::decode(FILE_DESCRIPTOR_SET).expect("it was compiled in").file;
    let mut components: Value =
        serde_json::from_str(include_str!("requests.json")).expect("it is JSON");
    let replies = files
        .iter()
        .flat_map(|file| &file.message_type)
        .filter(|it| !it.name().ends_with("Request"));
    for message in replies.filter(|it| !["Query", "VectorQuery", "FieldNames"].contains(&it.name()))
    {
        components["schemas"][message.name()] = schema_of(message);
    }
    components["schemas"]["SchemaResponse"] = reference("Schema");
    let mut paths = json!({});
    for route in ROUTES {
        let (service, method) = route.rpc.split_once('.').unwrap_or_default();
        let services =
            files.iter().flat_map(|file| &file.service).filter(|it| it.name() == service);
        let rpc = services
            .flat_map(|it| &it.method)
            .find(|it| it.name() == method)
            .expect("the RPC exists");
        let reply = match rpc.server_streaming() {
            true => json!({LINES: {}}),
            false => json!({"application/json": {"schema": reference(rpc.output_type())}}),
        };
        let path = if route.path.starts_with("/v1") {
            route.path.into()
        } else {
            super::under(route.path)
        };
        paths[&path][route.method] = operation(route, &path, reply);
    }
    let info = json!({"title": "ysearch", "version": env!("CARGO_PKG_VERSION")});
    json!({"openapi": "3.1.0", "info": info, "security": [{"token": []}, {}], "paths": paths, "components": components}).to_string()
});

fn operation(route: &Route, path: &str, reply: Value) -> Value {
    let in_path = path.split('/').filter_map(|part| part.strip_circumfix('{', '}'));
    let names = in_path
        .map(|name| format!("path.{name}"))
        .chain(route.parameters.split_whitespace().map(String::from));
    let parameters = Value::from_iter(
        names.map(|name| json!({"$ref": format!("#/components/parameters/{name}")})),
    );
    let error = json!({"description": "An error", "content": {"application/json": {"schema": reference("Error")}}});
    let words = [route.method]
        .into_iter()
        .chain(route.path.split(['/', '{', '}']).filter(|it| !it.is_empty()));
    let mut operation = json!({
        "operationId": Vec::from_iter(words).join("_"),
        "summary": route.summary,
        "tags": [route.rpc.split('.').next()],
        "x-rpc": route.rpc,
        "parameters": parameters,
        "responses": {"200": {"description": "The reply", "content": reply}, "default": error},
    });
    if !route.body.is_empty() {
        operation["requestBody"] =
            json!({"content": {"application/json": {"schema": reference(route.body)}}});
    }
    operation
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{}", name.trim_start_matches(".ysearch.v1."))})
}

/// By the rules of `proto/src/json.rs`. A list may be left out when it is empty.
fn schema_of(message: &DescriptorProto) -> Value {
    let name = |field: &FieldDescriptorProto| field.name().trim_end_matches("_json").to_owned();
    let property = |field: &FieldDescriptorProto| {
        let one = match field.r#type() {
            _ if field.name().ends_with("_json") => json!({}),
            Type::Message => reference(field.type_name()),
            Type::Enum | Type::String => json!({"type": "string"}),
            Type::Bytes => json!({"type": "string", "contentEncoding": "base64"}),
            Type::Bool => json!({"type": "boolean"}),
            Type::Float | Type::Double => json!({"type": "number"}),
            _ => json!({"type": "integer", "minimum": 0}),
        };
        (
            name(field),
            if field.label() == Label::Repeated {
                json!({"type": "array", "items": one})
            } else {
                one
            },
        )
    };
    let required = message
        .field
        .iter()
        .filter(|field| !field.proto3_optional() && field.label() != Label::Repeated);
    let properties = Map::from_iter(message.field.iter().map(property));
    json!({"type": "object", "properties": properties, "required": Vec::from_iter(required.map(name))})
}
