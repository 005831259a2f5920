//! The name of a namespace.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

const MAX_LENGTH: usize = 128;

/// A name that is safe as one part of an object name, a file name or a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct NamespaceName(Arc<str>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a namespace name: use 1 to {MAX_LENGTH} of a-z, 0-9, '_', '-' and '.', \
     starting with a letter or digit"
)]
pub struct InvalidNamespaceName(String);

impl NamespaceName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for NamespaceName {
    type Err = InvalidNamespaceName;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let may_lead = |character: char| matches!(character, 'a'..='z' | '0'..='9');
        let may_follow = |character: char| may_lead(character) || "_-.".contains(character);
        if name.len() <= MAX_LENGTH && name.starts_with(may_lead) && name.chars().all(may_follow) {
            Ok(Self(name.into()))
        } else {
            Err(InvalidNamespaceName(name.chars().take(2 * MAX_LENGTH).collect()))
        }
    }
}

impl TryFrom<String> for NamespaceName {
    type Error = InvalidNamespaceName;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.parse()
    }
}

impl From<NamespaceName> for String {
    fn from(name: NamespaceName) -> Self {
        name.as_str().to_owned()
    }
}

impl fmt::Display for NamespaceName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_are_safe_in_a_path_are_accepted() {
        for name in ["a", "0", "shop-1.eu_west", &"a".repeat(128)] {
            assert_eq!(name.parse::<NamespaceName>().unwrap().as_str(), name);
        }
        for name in ["", "..", "-a", "A", "a/b", "a b", "é", &"a".repeat(129)] {
            assert!(name.parse::<NamespaceName>().is_err(), "{name}");
        }
    }
}
