//! Keeps web pages out. A page can send requests to loopback, and by rebinding its own name to
//! that address it can read the replies too.

use std::net::IpAddr;

use axum::http::{
    Request,
    header::{HOST, ORIGIN},
    uri::Authority,
};

use crate::{ServiceError, ServiceResult};

pub struct Guard {
    /// Elsewhere a server is reached under names that it cannot know.
    checks_host: bool,
    allowed_hosts: Vec<String>,
}

impl Guard {
    pub fn new(is_loopback: bool, allowed_hosts: &[String]) -> Self {
        Self { checks_host: is_loopback, allowed_hosts: allowed_hosts.to_vec() }
    }

    pub fn check<B>(&self, request: &Request<B>) -> ServiceResult<()> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
        let host = request.uri().authority().map(Authority::as_str).or_else(|| header(HOST));
        if let Some(host) = host.filter(|host| self.checks_host && !self.knows(host)) {
            return Err(ServiceError::forbidden(format!(
                "this server listens on loopback and does not answer to the host {host:?}; use \
                 localhost, or add the name to server.allowed_hosts"
            )));
        }
        let is_own = |origin: &&str| {
            let authority = origin.split_once("://").map(|(_, authority)| authority);
            authority.zip(host).is_some_and(|(origin, host)| origin.eq_ignore_ascii_case(host))
        };
        match header(ORIGIN).filter(|origin| !is_own(origin)) {
            Some(origin) => Err(ServiceError::forbidden(format!(
                "requests from the web origin {origin:?} are refused"
            ))),
            None => Ok(()),
        }
    }

    fn knows(&self, authority: &str) -> bool {
        let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
        let without_port = authority.rsplit_once(':').filter(|(_, port)| is_port(port));
        let name = without_port.map_or(authority, |(name, _)| name);
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.to_canonical().is_loopback())
            || name.eq_ignore_ascii_case("localhost")
            || self.allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(is_loopback: bool, host: &str, origin: Option<&str>) -> bool {
        let mut request = Request::get("/").header(HOST, host);
        if let Some(origin) = origin {
            request = request.header(ORIGIN, origin);
        }
        Guard::new(is_loopback, &["search.test".into()]).check(&request.body(()).unwrap()).is_ok()
    }

    #[test]
    fn on_loopback_only_local_and_allowed_names_pass() {
        for host in ["localhost", "LOCALHOST:80", "127.0.0.1:7420", "[::1]:1", "search.test:1"] {
            assert!(passes(true, host, None), "{host}");
        }
        for host in ["other.test", "localhost.other.test", "127.0.0.1.other.test:1", "localhost:x"]
        {
            assert!(!passes(true, host, None), "{host}");
            assert!(passes(false, host, None), "{host}");
        }
    }

    #[test]
    fn only_the_servers_own_origin_passes() {
        for is_loopback in [true, false] {
            assert!(passes(is_loopback, "localhost:1", Some("http://localhost:1")));
            for origin in ["http://localhost:2", "http://other.test", "null", ""] {
                assert!(!passes(is_loopback, "localhost:1", Some(origin)), "{origin}");
            }
        }
    }
}
