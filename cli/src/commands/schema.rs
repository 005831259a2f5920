//! `schema …` and `analyze`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ysearch_model::{Field, Schema, SchemaDraft};
use ysearch_proto::v1::{AnalyzeRequest, ApplySchemaRequest};
use ysearch_service::ErrorCode;

use super::Namespace;
use crate::{
    client::{Client, call},
    input::read_text,
    output::{self, Table},
};

#[derive(Debug, clap::Subcommand)]
pub enum SchemaCommand {
    /// Make a schema the current one, creating the namespace if need be
    Apply {
        #[command(flatten)]
        namespace: Namespace,
        /// JSON or TOML; - is standard input
        file: PathBuf,
    },
    /// Print the current schema, as JSON that `schema apply` takes
    Show(Namespace),
}

impl SchemaCommand {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Apply { namespace, file } => {
                let schema_json = read_schema(&file)?;
                let request = ApplySchemaRequest { namespace: namespace.name(), schema_json };
                let reply = call!(client, namespaces.apply_schema(request)).await?;
                client.show(&reply, |reply| schema_table(&reply.schema_json))
            }
            Self::Show(namespace) => {
                let reply = call!(client, namespaces.get_schema(namespace.request())).await?;
                client.show(&reply, |reply| output::indented(&reply.schema_json))
            }
        }
    }
}

/// The schema in a JSON or TOML file, as JSON.
pub(super) fn read_schema(file: &Path) -> Result<String> {
    let text = read_text(file)?;
    let draft: Result<SchemaDraft> = match text.trim_start().starts_with('{') {
        true => serde_json::from_str(&text).map_err(Into::into),
        false => toml::from_str(&text).map_err(Into::into),
    };
    Ok(serde_json::to_string(&draft.with_context(|| format!("the schema in {}", file.display()))?)?)
}

/// Nothing if the namespace does not exist, or if its `latest` is damaged, which a write mends.
pub(super) async fn current_schema(
    client: &Client,
    namespace: &Namespace,
) -> Result<Option<Schema>> {
    match call!(client, namespaces.get_schema(namespace.request())).await {
        Ok(reply) => Ok(Some(Schema::from_json(&reply.schema_json)?)),
        Err(error) if matches!(error.code, ErrorCode::NotFound | ErrorCode::Damaged) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn schema_table(schema_json: &str) -> Result<String> {
    let schema = Schema::from_json(schema_json)?;
    let mut table = Table::new(["field", "type", ""]);
    for field in &schema.fields {
        table.add([&field.name, field.kind.name(), &options_of(field)]);
    }
    Ok(format!("schema version {}, key {:?}\n{}", schema.version, schema.key, table.render()))
}

fn options_of(field: &Field) -> String {
    let options = [
        (field.indexed, "indexed"),
        (field.filterable, "filterable"),
        (field.stored, "stored"),
        (field.repeated, "repeated"),
        (field.weight != 1.0, &format!("weight {}", field.weight)),
    ];
    Vec::from_iter(options.iter().filter(|option| option.0).map(|option| option.1)).join(", ")
}

#[derive(Debug, clap::Args)]
pub struct Analyze {
    #[command(flatten)]
    namespace: Namespace,
    field: String,
    #[arg(allow_hyphen_values = true)]
    text: String,
}

impl Analyze {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Self { namespace, field, text } = self;
        let request = AnalyzeRequest { namespace: namespace.name(), field, text };
        client.show(&call!(client, namespaces.analyze(request)).await?, |reply| {
            let mut table = Table::new(["position", "token"]);
            for token in &reply.tokens {
                table.add([&token.position.to_string(), &token.text]);
            }
            Ok(table.render())
        })
    }
}
