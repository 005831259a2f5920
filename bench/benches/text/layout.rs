//! The states that each engine's copy of the corpus is searched in, each made from the one before.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use ysearch_bench::{
    corpus::{self, Article},
    setup::kept,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// The segments that a default push leaves.
    Pushed,
    Merged,
    /// Merged, and then every tenth document deleted.
    Thinned,
}

impl Layout {
    pub const ALL: [Self; 3] = [Self::Pushed, Self::Merged, Self::Thinned];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// A peer's index, which later runs use again. `change` gets a copy of the layout before.
    pub fn index(self, peer: &str, change: &dyn Fn(Self, &Path) -> Result<()>) -> Result<PathBuf> {
        kept(&format!("{peer}-{}", self.name()), |folder| {
            if let Some(before) = Self::ALL[..self as usize].last() {
                for file in fs::read_dir(before.index(peer, change)?)? {
                    let file = file?;
                    if file.file_name() != "filled" {
                        fs::copy(file.path(), folder.join(file.file_name()))?;
                    }
                }
            }
            change(self, folder)
        })
    }
}

pub fn deleted_keys() -> Result<Vec<String>> {
    let key = |line| Ok(serde_json::from_str::<Article>(line)?.id);
    corpus::read("corpus.jsonl")?.lines().step_by(10).map(key).collect()
}
