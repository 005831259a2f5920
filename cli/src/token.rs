//! `token create`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use ysearch_model::{Clock, NamespaceName, SystemClock};
use ysearch_service::access::{Claims, Keys, Right};

use crate::output;

#[derive(Debug, clap::Subcommand)]
pub enum TokenCommand {
    /// Print a token. It needs no server
    Create {
        /// The servers' auth.keys_file
        #[arg(long, value_name = "FILE", env = "YSEARCH_AUTH__KEYS_FILE")]
        keys_file: PathBuf,
        /// read, write or admin; each takes in the one before
        #[arg(long, value_name = "RIGHT", required = true, value_delimiter = ',')]
        right: Vec<Right>,
        /// A name, or a pattern such as 'shop-*'; may be repeated
        #[arg(long, value_name = "PATTERN", required = true, value_parser = parse_pattern)]
        namespace: Vec<String>,
        #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = humantime::parse_duration)]
        expires: Duration,
    },
}

impl TokenCommand {
    pub fn run(self, json: bool) -> Result<()> {
        let Self::Create { keys_file, right, namespace: namespaces, expires } = self;
        let exp = (SystemClock::default().wall_ms() / 1000).saturating_add(expires.as_secs());
        let right = right.into_iter().fold(Right::Read, Right::max);
        let token =
            Keys::read(&keys_file)?.sign(&Claims { right, namespaces, exp, cluster: false });
        output::print(if json {
            serde_json::json!({"token": token, "exp": exp}).to_string()
        } else {
            token
        })
    }
}

fn parse_pattern(pattern: &str) -> Result<String> {
    let could_fit = pattern.replace('*', "a").parse::<NamespaceName>().is_ok();
    ensure!(could_fit, "a pattern is a namespace's name, in which * stands for any text");
    Ok(pattern.to_owned())
}
