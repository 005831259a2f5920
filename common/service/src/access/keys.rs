//! The secrets that sign tokens. A token is a JSON Web Token under HS256, so any JWT library can
//! make one. No error here holds a secret or a token.

use std::path::Path;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::hmac;

use super::{Claims, EVERY_NAMESPACE, Right};
use crate::{ServiceError, ServiceResult};

const LEAST_CHARACTERS: usize = 32;
const HEADER: &str = r#"{"alg":"HS256","typ":"JWT"}"#;

pub struct Keys {
    /// The first signs, and all verify.
    keys: Vec<hmac::Key>,
    /// It never expires, so that no clock stands between two servers, and ends with its key.
    pub cluster_token: String,
}

impl Keys {
    pub fn read(file: &Path) -> ServiceResult<Self> {
        let text = std::fs::read_to_string(file).map_err(ServiceError::invalid);
        text.and_then(|text| Self::parse(&text))
            .map_err(|error| error.context(format!("the keys file {}", file.display())))
    }

    fn parse(text: &str) -> ServiceResult<Self> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        let key = |(line, secret): (u32, &str)| match secret.chars().count() {
            LEAST_CHARACTERS.. => Ok(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())),
            _ => Err(ServiceError::invalid(format!(
                "the secret on line {line} has under {LEAST_CHARACTERS} characters"
            ))),
        };
        let keys = lines
            .filter(|(_, secret)| !secret.is_empty())
            .map(key)
            .collect::<ServiceResult<Vec<_>>>()?;
        if keys.is_empty() {
            return Err(ServiceError::invalid("it holds no secret; try `openssl rand -hex 32`"));
        }
        let mut keys = Self { keys, cluster_token: String::new() };
        let namespaces = vec![EVERY_NAMESPACE.to_owned()];
        keys.cluster_token =
            keys.sign(&Claims { right: Right::Admin, namespaces, exp: u64::MAX, cluster: true });
        Ok(keys)
    }

    pub fn sign(&self, claims: &Claims) -> String {
        let claims = serde_json::to_string(claims).expect("it has only string keys");
        let signed = [HEADER, &claims].map(|part| BASE64.encode(part)).join(".");
        format!("{signed}.{}", BASE64.encode(hmac::sign(&self.keys[0], signed.as_bytes())))
    }

    /// The header is not read: there is one algorithm, whatever a token says.
    pub fn verify(&self, token: &str, now_ms: u64) -> ServiceResult<Claims> {
        let is_ours = |(signed, signature): &(&str, &str)| {
            let signature = BASE64.decode(signature).unwrap_or_default();
            self.keys.iter().any(|key| hmac::verify(key, signed.as_bytes(), &signature).is_ok())
        };
        let (signed, _) = token.rsplit_once('.').filter(is_ours).ok_or_else(|| {
            ServiceError::unauthenticated("the token is not signed by any of this server's keys")
        })?;
        let claims = signed.split_once('.').and_then(|(_, claims)| BASE64.decode(claims).ok());
        let claims: Claims =
            claims.and_then(|claims| serde_json::from_slice(&claims).ok()).ok_or_else(|| {
                ServiceError::unauthenticated(
                    "a token's claims are `right`, `namespaces` and `exp`",
                )
            })?;
        claims.check_expiry(now_ms).map(|()| claims)
    }
}

#[test]
fn a_token_holds_until_it_expires_or_its_key_is_removed() {
    let [old, new] = ["a", "b"].map(|letter| letter.repeat(LEAST_CHARACTERS));
    let claims =
        Claims { right: Right::Read, namespaces: vec!["n".into()], exp: 10, cluster: false };
    let token = Keys::parse(&old).unwrap().sign(&claims);
    let both = Keys::parse(&format!("{new}\r\n\r\n{old}\r\n")).unwrap();
    assert_eq!(both.verify(&token, 9999), Ok(claims));
    assert!(
        both.verify(&token, 10_000).is_err()
            && Keys::parse(&new).unwrap().verify(&token, 0).is_err()
    );
    let [raised, signature] = [&both.cluster_token, &token].map(|it| it.rsplit_once('.').unwrap());
    for forged in [format!("{}.{}", raised.0, signature.1), format!("{}.", raised.0)] {
        assert!(both.verify(&forged, 0).is_err());
    }
    assert!(!Keys::parse("too short").err().unwrap().message.contains("short"));
}
