//! `catalog …`

use anyhow::Result;
use bytesize::ByteSize;
use ysearch_proto::v1::{LogRequest, LogResponse};

use super::Namespace;
use crate::{
    client::{Client, call},
    output::{Table, counted},
};

#[derive(Debug, clap::Subcommand)]
pub enum CatalogCommand {
    /// List generations, newest first
    Log {
        #[command(flatten)]
        namespace: Namespace,
        /// How many [default: 100]
        #[arg(long, value_name = "N")]
        limit: Option<u64>,
    },
    /// Read every object of the current generation, and check its digest
    Verify(Namespace),
}

impl CatalogCommand {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Log { namespace, limit } => {
                let request = LogRequest { namespace: namespace.name(), limit };
                client.show(&call!(client, namespaces.log(request)).await?, log_table)
            }
            Self::Verify(namespace) => {
                let reply = call!(client, namespaces.verify(namespace.request())).await?;
                client.show(&reply, |reply| {
                    let (objects, size) = (counted(reply.objects, "object"), ByteSize(reply.bytes));
                    Ok(format!("generation {} is sound: {objects}, {size}", reply.generation))
                })
            }
        }
    }
}

fn log_table(log: &LogResponse) -> Result<String> {
    let mut table = Table::new(["generation", "fencing epoch", "created", "changes"]);
    for entry in &log.generations {
        let (generation, changes) = (entry.generation.to_string(), entry.changes.join("; "));
        table.add([&generation, &entry.fencing_epoch, &entry.created, &changes]);
    }
    Ok(table.render())
}
