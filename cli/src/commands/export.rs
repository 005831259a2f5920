//! `export`

use anyhow::{Context, Result};
use ysearch_proto::v1::ExportRequest;
use ysearch_service::ServiceError;

use super::Namespace;
use crate::{
    client::{Client, call},
    output::{self, counted},
};

#[derive(Debug, clap::Args)]
pub struct Export {
    #[command(flatten)]
    namespace: Namespace,
    /// An earlier generation, by its number or a snapshot's name
    #[arg(long, value_name = "GENERATION")]
    at: Option<String>,
    /// Go on without the fields that are not stored
    #[arg(long)]
    lossy: bool,
}

impl Export {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request =
            ExportRequest { namespace: self.namespace.name(), at: self.at, lossy: self.lossy };
        let (mut batches, mut records) = (call!(client, search.export(request)).await?, 0);
        while let Some(batch) = (batches.message().await.map_err(ServiceError::from))
            .with_context(|| format!("the export broke off after {}", counted(records, "record")))?
        {
            output::print(batch.lines.trim_end_matches('\n'))?;
            records += batch.records;
        }
        output::note(format_args!("exported {}", counted(records, "record")));
        Ok(())
    }
}
