//! `namespace …`

use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use indicatif::HumanCount;
use ysearch_model::NamespaceName;
use ysearch_proto::v1::{CopyRequest, Description, ListRequest};

use super::{Namespace, schema::read_schema, write::summary};
use crate::{
    client::{Client, call},
    output::{self, Table, plain},
};

#[derive(Debug, clap::Subcommand)]
pub enum NamespaceCommand {
    /// Print the name of each namespace
    List,
    /// Show a namespace's generation, size and health
    Describe(Namespace),
    /// Write a namespace's documents to another. Run again, it catches up
    Copy {
        source: NamespaceName,
        destination: NamespaceName,
        /// The destination's schema, which may change types and analyzers [default: the source's]
        #[arg(long, value_name = "FILE")]
        schema: Option<PathBuf>,
        /// Go on without the fields that are not stored
        #[arg(long)]
        lossy: bool,
    },
    /// Remove a namespace's documents and schema
    Drop(Namespace),
}

impl NamespaceCommand {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List => {
                let reply = call!(client, namespaces.list(ListRequest {})).await?;
                if reply.namespaces.is_empty() && !client.json {
                    output::note("there is no namespace yet; `ysearch push` creates one");
                    return Ok(());
                }
                let names = reply.namespaces.iter().map(|namespace| plain(&namespace.name));
                client.show(&reply, |_| Ok(Vec::from_iter(names).join("\n")))
            }
            Self::Describe(namespace) => {
                let reply = call!(client, namespaces.describe(namespace.request())).await?;
                client.show(&reply, description_table)
            }
            Self::Copy { source, destination, schema, lossy } => {
                let schema_json = schema.as_deref().map(read_schema).transpose()?;
                let (namespace, destination) = (source.into(), destination.into());
                let request = CopyRequest { namespace, destination, schema_json, lossy };
                let reply = call!(client, namespaces.copy(request)).await?;
                client.show(&reply, |reply| Ok(summary(reply, "record")))
            }
            Self::Drop(namespace) => {
                let client = &client.without_retries();
                let reply = call!(client, namespaces.drop(namespace.request())).await?;
                let (name, before) = (namespace.name(), reply.generation.saturating_sub(1));
                output::note(format_args!("`ysearch catalog restore {name} {before}` undoes this"));
                client.show(&reply, |reply| {
                    Ok(format!("dropped {name} in generation {}", reply.generation))
                })
            }
        }
    }
}

fn description_table(description: &Description) -> Result<String> {
    let mut table = Table::new(["namespace", &description.name]);
    table.add(["documents", &HumanCount(description.documents).to_string()]);
    table.add(["segments", &description.segments.to_string()]);
    table.add(["size", &ByteSize(description.bytes).to_string()]);
    table.add(["reclaimable", &ByteSize(description.reclaimable_bytes).to_string()]);
    table.add(["generation", &description.generation.to_string()]);
    table.add(["fencing epoch", &description.fencing_epoch]);
    table.add(["schema version", &description.schema_version.to_string()]);
    for condition in &description.conditions {
        table.add(["degraded", &format!("{}: {}", condition.name, condition.message)]);
    }
    Ok(table.render())
}
