//! Compiles every `.proto` file under `ysearch/<package>/`, with no need for protoc.

use std::{env, error::Error, fs, path::Path};

use prost::Message;
use prost_types::{DescriptorProto, field_descriptor_proto::Type};
use tonic_prost_build::Builder;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=ysearch");
    let mut files = Vec::new();
    for package in fs::read_dir("ysearch")? {
        for file in fs::read_dir(package?.path())? {
            files.push(file?.path());
        }
    }
    files.sort();
    let all = protox::compile(files, ["."])?;

    let mut public = all.clone();
    public.file.retain(|file| file.package() == "ysearch.v1");
    fs::write(Path::new(&env::var("OUT_DIR")?).join("v1.binpb"), public.encode_to_vec())?;

    let messages = public.file.iter().flat_map(|file| &file.message_type);
    let replies = messages.filter(|message| {
        !message.name().ends_with("Request")
            && !["Query", "VectorQuery", "FieldNames"].contains(&message.name())
    });
    let builder = tonic_prost_build::configure().bytes(".");
    replies.fold(builder, serialize_as_json).compile_fds(all)?;
    Ok(())
}

/// Makes a message serialize as the HTTP API's reply. The rules are in `src/json.rs`.
fn serialize_as_json(builder: Builder, message: &DescriptorProto) -> Builder {
    let path = format!(".ysearch.v1.{}", message.name());
    let mut builder = builder.message_attribute(&path, "#[derive(serde::Serialize)]");
    if message.name() == "SchemaResponse" {
        builder = builder.message_attribute(&path, "#[serde(transparent)]");
    }
    for field in &message.field {
        let mut options = Vec::new();
        if field.proto3_optional() {
            options.push(r#"skip_serializing_if = "Option::is_none""#.to_owned());
        } else if ["unavailable", "refused", "highlights", "search_fields"].contains(&field.name())
        {
            options.push(r#"skip_serializing_if = "Vec::is_empty""#.to_owned());
        }
        if let Some(name) = field.name().strip_suffix("_json") {
            options.push(format!(r#"rename = "{name}", serialize_with = "crate::json::embed""#));
        } else if field.r#type() == Type::Bytes {
            options.push(r#"serialize_with = "crate::json::base64""#.to_owned());
        } else if field.type_name() == ".ysearch.v1.WriteState" {
            options.push(r#"serialize_with = "crate::json::write_state""#.to_owned());
        }
        if !options.is_empty() {
            let attribute = format!("#[serde({})]", options.join(", "));
            builder = builder.field_attribute(format!("{path}.{}", field.name()), attribute);
        }
    }
    builder
}
