//! Where settings come from, and `config show`.

use std::path::PathBuf;

use anyhow::Result;
use ysearch_service::Settings;

use crate::output;

#[derive(Debug, clap::Args)]
pub struct SettingsOptions {
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Change one setting, as does a variable such as YSEARCH_INGEST__SEAL_AGE
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl SettingsOptions {
    pub fn load(&self) -> Result<Settings> {
        let variables = std::env::vars_os().map(|(name, value)| {
            (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned())
        });
        Ok(Settings::load(self.config.as_deref(), variables, &self.set)?)
    }
}

#[derive(Debug, clap::Subcommand)]
pub enum ConfigCommand {
    /// Print the settings that a server would start with, as TOML that --config takes
    Show(SettingsOptions),
}

impl ConfigCommand {
    pub fn run(self, json: bool) -> Result<()> {
        let Self::Show(options) = self;
        let settings = options.load()?;
        let text =
            if json { serde_json::to_string(&settings)? } else { toml::to_string(&settings)? };
        output::print(text.trim_end())
    }
}
