//! What a token says, and what that allows.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{ServiceError, ServiceResult};

/// Stands for the cluster as a whole. It is no namespace's name, and only the pattern `*` fits it.
pub const EVERY_NAMESPACE: &str = "*";

/// Each takes in the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    Read,
    Write,
    Admin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims {
    pub right: Right,
    /// Patterns, in which `*` stands for any text.
    pub namespaces: Vec<String>,
    /// Seconds since 1970.
    pub exp: u64,
    /// The cluster's own credential, which alone opens the calls between roles.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cluster: bool,
}

impl Claims {
    pub fn allows(&self, right: Right, namespace: &str) -> bool {
        self.right >= right && self.namespaces.iter().any(|pattern| fits(pattern, namespace))
    }

    /// The answer is the same whether or not the namespace exists.
    pub fn require(&self, right: Right, namespace: &str) -> ServiceResult<()> {
        match namespace {
            _ if self.allows(right, namespace) => Ok(()),
            EVERY_NAMESPACE => Err(ServiceError::forbidden(format!(
                "this needs a token with the {right} right over *"
            ))),
            _ => Err(ServiceError::forbidden(format!(
                "the token lacks the {right} right over namespace {:?}",
                &namespace[..namespace.floor_char_boundary(128)]
            ))),
        }
    }

    pub fn check_expiry(&self, now_ms: u64) -> ServiceResult<()> {
        match now_ms / 1000 < self.exp {
            true => Ok(()),
            false => Err(ServiceError::unauthenticated("the token has expired")),
        }
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split('*');
    let rest = pieces.next().and_then(|first| name.strip_prefix(first));
    let Some(last) = pieces.next_back() else { return rest == Some("") };
    let rest = rest.and_then(|rest| rest.strip_suffix(last));
    rest.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}

impl fmt::Display for Right {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(["read", "write", "admin"][*self as usize])
    }
}

impl FromStr for Right {
    type Err = ServiceError;

    fn from_str(text: &str) -> ServiceResult<Self> {
        let known =
            [Self::Read, Self::Write, Self::Admin].into_iter().find(|it| it.to_string() == text);
        known.ok_or_else(|| ServiceError::invalid("a right is read, write or admin"))
    }
}

#[test]
fn a_pattern_fits_whole_names() {
    for (pattern, name) in
        [("a", "a"), ("shop-*", "shop-"), ("shop-*", "shop-1"), ("*-eu-*", "a-eu-b"), ("*", "*")]
    {
        assert!(fits(pattern, name), "{pattern} {name}");
    }
    for (pattern, name) in
        [("a", "ab"), ("", "a"), ("shop-*", "shop"), ("a*a", "a"), ("*a*", "*"), ("*b*c", "cb")]
    {
        assert!(!fits(pattern, name), "{pattern} {name}");
    }
}
