//! `catalog …`

use anyhow::Result;
use bytesize::ByteSize;
use ysearch_proto::v1::{
    CreateSnapshotRequest, LogRequest, LogResponse, RemoveSnapshotRequest, RestoreRequest,
    SnapshotsResponse,
};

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
    /// Keep a generation under a name, until the name is removed
    Snapshot {
        #[command(flatten)]
        namespace: Namespace,
        name: String,
        /// A retained generation [default: the current one]
        #[arg(long, value_name = "GENERATION")]
        at: Option<u64>,
        /// Remove the snapshot instead
        #[arg(long, conflicts_with = "at")]
        remove: bool,
    },
    /// List snapshots
    Snapshots(Namespace),
    /// Publish a new generation with the documents of an earlier one
    Restore {
        #[command(flatten)]
        namespace: Namespace,
        /// Its number, or a snapshot's name
        generation: String,
    },
}

impl CatalogCommand {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Log { namespace, limit } => {
                let request = LogRequest { namespace: namespace.name(), limit };
                client.show(&call!(client, namespaces.log(request)).await?, log_table)
            }
            Self::Snapshot { namespace, name, at, remove: false } => {
                let request = CreateSnapshotRequest { namespace: namespace.name(), name, at };
                client.show(&call!(client, maintenance.create_snapshot(request)).await?, |kept| {
                    Ok(format!("snapshot {:?} keeps generation {}", kept.name, kept.generation))
                })
            }
            Self::Snapshot { namespace, name, remove: true, .. } => {
                let request = RemoveSnapshotRequest { namespace: namespace.name(), name };
                let reply = call!(client, maintenance.remove_snapshot(request)).await?;
                client
                    .show(&reply, |reply| Ok(format!("removed in generation {}", reply.generation)))
            }
            Self::Snapshots(namespace) => {
                let reply = call!(client, maintenance.list_snapshots(namespace.request())).await?;
                client.show(&reply, snapshot_table)
            }
            Self::Restore { namespace, generation } => {
                let request = RestoreRequest { namespace: namespace.name(), at: generation };
                let client = &client.without_retries();
                let reply = call!(client, maintenance.restore(request)).await?;
                client.show(&reply, |reply| {
                    Ok(format!("restored as generation {}", reply.generation))
                })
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

fn snapshot_table(reply: &SnapshotsResponse) -> Result<String> {
    let mut table = Table::new(["snapshot", "generation"]);
    for snapshot in &reply.snapshots {
        table.add([&snapshot.name, &snapshot.generation.to_string()]);
    }
    Ok(table.render())
}

fn log_table(log: &LogResponse) -> Result<String> {
    let mut table = Table::new(["generation", "fencing epoch", "created", "changes"]);
    for entry in &log.generations {
        let (generation, changes) = (entry.generation.to_string(), entry.changes.join("; "));
        table.add([&generation, &entry.fencing_epoch, &entry.created, &changes]);
    }
    Ok(table.render())
}
