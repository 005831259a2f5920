//! Tokens: every route and RPC against each way of lacking one, and what tenants see of each other.

use std::{collections::BTreeSet, path::Path};

use prost::Message;
use prost_types::{FileDescriptorSet, field_descriptor_proto::Type};
use serde_json::{Value, json};
use tonic::{Code, Request, client::Grpc, transport::Endpoint};
use ysearch_proto::v1::FILE_DESCRIPTOR_SET;

use crate::harness::{Output, Server, eventually, ysearch};

pub const SECRET: &str = "a-secret-of-thirty-two-characters";
/// What each RPC needs, by the manual. Any other needs `admin`.
const READS: &str = "Search Stream GetDocument Export Describe GetSchema Analyze ListCampaigns Percolate Matches Feed Follow";
const WRITES: &str =
    "Push Delete DeleteByFilter Flush Copy ApplySchema PushCampaigns DeleteCampaigns";
const INTERNAL: [&str; 5] = [
    "control.Control/Clients",
    "control.Control/Peers",
    "builder.Builder/Call",
    "worker.Worker/Rank",
    "matcher.Matcher/Feed",
];

/// The first fields of any request. Those of the `Admin` service mostly have none.
#[derive(Clone, Message)]
struct Named {
    #[prost(string, tag = "1")]
    namespace: String,
    #[prost(string, tag = "2")]
    destination: String,
}

pub fn token(keys: &Path, right: &str, pattern: &str, expires: &str) -> String {
    let mut create = ysearch();
    create.args([
        "token",
        "create",
        "--right",
        right,
        "--namespace",
        pattern,
        "--expires",
        expires,
    ]);
    Output::of(create.arg("--keys-file").arg(keys), "").succeeds().stdout.trim().to_owned()
}

struct Guarded(Server);

impl Guarded {
    fn start() -> Self {
        let mut server = Server::stopped(&["serve", "--set", "auth.keys_file=keys"]);
        server.environment.push(("YSEARCH_LOG".into(), "debug,openraft=off".into()));
        server.write_file("keys", SECRET);
        server.restart();
        let guarded = Self(server);
        for namespace in ["shop-1", "bank"] {
            let path = format!("/v1/namespaces/{namespace}/documents");
            let documents = json!([{"id": 1, "t": namespace}, {"id": 2}]);
            assert_eq!(guarded.call(&guarded.token("write", "*"), "POST", &path, documents).0, 200);
        }
        guarded
    }

    fn token(&self, right: &str, pattern: &str) -> String {
        token(&self.0.folder().join("keys"), right, pattern, "1h")
    }

    fn call(&self, token: &str, method: &str, path: &str, body: impl ToString) -> (u16, Value) {
        let header = format!("Bearer {token}");
        self.0.http_with(
            method,
            path,
            &[("authorization", &*header)][..usize::from(!token.is_empty())],
            body,
        )
    }

    /// For an RPC on `shop-1`: the tokens that are refused, each with whether it is unsound, and one that will do.
    fn tokens(&self) -> impl Fn(&str) -> (Vec<(String, bool)>, String) {
        let [read, write, admin] =
            ["read", "write", "admin"].map(|right| self.token(right, "shop-*"));
        let (foreign, everything) = (self.token("admin", "bank"), self.token("admin", "*"));
        let expired = token(&self.0.folder().join("keys"), "admin", "*", "0s");
        move |rpc| {
            let (service, method) = rpc.split_once('.').unwrap();
            let is_in = |list: &str| list.split(' ').any(|it| it == method);
            let (too_few, enough) = match method {
                "List" => (vec![], &foreign),
                _ if is_in(READS) => (vec![&foreign], &read),
                _ if is_in(WRITES) => (vec![&foreign, &read], &write),
                _ if service == "Admin" && method != "Locate" => {
                    (vec![&foreign, &admin], &everything)
                }
                _ => (vec![&foreign, &write], &admin),
            };
            let unsound =
                [String::new(), expired.clone(), format!("{everything}x")].map(|it| (it, true));
            (
                Vec::from_iter(too_few.into_iter().map(|it| (it.clone(), false)).chain(unsound)),
                enough.clone(),
            )
        }
    }

    #[tokio::main(flavor = "current_thread")]
    async fn grpc(&self, token: &str, path: &str, request: Named) -> Code {
        let channel = Endpoint::from_shared(format!("http://{}", self.0.address))
            .unwrap()
            .connect()
            .await
            .unwrap();
        let (mut client, mut request) = (Grpc::new(channel), Request::new(request));
        if !token.is_empty() {
            request
                .metadata_mut()
                .insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        client.ready().await.unwrap();
        let codec = tonic_prost::ProstCodec::<Named, ()>::default();
        client
            .server_streaming(request, path.parse().unwrap(), codec)
            .await
            .err()
            .map_or(Code::Ok, |it| it.code())
    }
}

#[test]
fn every_rpc_and_route_refuses_a_missing_expired_weak_or_foreign_token() {
    let (server, files) =
        (Guarded::start(), FileDescriptorSet::decode(FILE_DESCRIPTOR_SET).unwrap().file);
    let (tokens, mut rpcs) = (server.tokens(), BTreeSet::new());
    for service in files.iter().flat_map(|file| &file.service) {
        for method in &service.method {
            let mut messages = files.iter().flat_map(|file| &file.message_type);
            let input = messages
                .find(|it| method.input_type().ends_with(&format!(".{}", it.name())))
                .unwrap();
            let has = |name: &str| {
                input.field.iter().any(|it| {
                    it.name() == name && it.r#type() == Type::String && !it.proto3_optional()
                })
            };
            let given =
                |name, value: &str| if has(name) { value.to_owned() } else { String::new() };
            let request = Named {
                namespace: given("namespace", "shop-1"),
                destination: given("destination", "shop-2"),
            };
            let (rpc, path) = (
                format!("{}.{}", service.name(), method.name()),
                format!("/ysearch.v1.{}/{}", service.name(), method.name()),
            );
            let (refused, enough) = tokens(&rpc);
            for (token, is_unsound) in refused {
                let expected =
                    if is_unsound { Code::Unauthenticated } else { Code::PermissionDenied };
                assert_eq!(server.grpc(&token, &path, request.clone()), expected, "{rpc}");
            }
            let code = server.grpc(&enough, &path, request);
            assert!(![Code::Unauthenticated, Code::PermissionDenied].contains(&code), "{rpc}");
            rpcs.insert(rpc);
        }
    }
    let everything = server.token("admin", "*");
    for path in INTERNAL {
        assert_eq!(
            server.grpc(&everything, &format!("/ysearch.{path}"), Named::default()),
            Code::PermissionDenied
        );
    }

    let mut routed = BTreeSet::from(["Matching.Follow".to_owned()]);
    for (path, methods) in
        server.call(&everything, "GET", "/openapi.json", "").1["paths"].as_object().unwrap()
    {
        let path = Vec::from_iter(
            path.replace("{namespace}", "shop-1")
                .split('/')
                .map(|it| if it.starts_with('{') { "9" } else { it }.to_owned()),
        )
        .join("/");
        for (method, operation) in methods.as_object().unwrap() {
            let rpc = operation["x-rpc"].as_str().unwrap();
            let body = match rpc.split_once('.').unwrap().1 {
                "Analyze" => json!({"field": "t", "text": ""}),
                "Copy" => json!({"destination": "shop-2"}),
                "Delete" => json!({"keys": []}),
                "DeleteByFilter" => json!({"filter": "*"}),
                "Restore" => json!({"at": 1}),
                "AddMember" => json!({"address": ""}),
                "Transfer" => json!({"to": 1}),
                _ => json!({}),
            };
            for (token, is_unsound) in tokens(rpc).0 {
                let status = server.call(&token, &method.to_uppercase(), &path, &body).0;
                assert_eq!(status, if is_unsound { 401 } else { 403 }, "{method} {path}");
            }
            routed.insert(rpc.to_owned());
        }
    }
    assert_eq!(routed, rpcs);
    let open = ["/healthz", "/readyz", "/", "/metrics", "/openapi.json"]
        .map(|path| server.call("", "GET", path, "").0);
    assert_eq!(open, [200, 200, 401, 401, 401]);
    assert!(!server.0.log().contains(SECRET) && !server.0.log().contains(&everything));
}

#[test]
fn a_tenant_sees_nothing_of_another_nor_of_history() {
    let server = Guarded::start();
    let [shop, bank, own_admin] = [("write", "shop-*"), ("read", "bank"), ("admin", "shop-*")]
        .map(|it| server.token(it.0, it.1));
    assert_eq!(
        server.call(&shop, "GET", "/v1/namespaces", "").1,
        json!({"namespaces": [{"name": "shop-1"}]})
    );
    assert_eq!(server.call(&own_admin, "GET", "/metrics", "").0, 403);
    assert_eq!(["bank", "banl"].map(|name| server.call(&shop, "GET", name, "").0), [403; 2]);
    let cursor = server.call(&bank, "POST", "bank/search", json!({"limit": 1})).1["cursor"].take();
    assert_eq!(
        server.call(&shop, "POST", "shop-1/search", json!({"limit": 1, "cursor": cursor})).0,
        400
    );
    assert_eq!(server.call(&shop, "POST", "shop-1/copy", json!({"destination": "bank"})).0, 403);
    assert_eq!(server.call(&shop, "POST", "bank/copy", json!({"destination": "shop-2"})).0, 403);
    for (method, path, body) in [
        ("POST", "search", r#"{"at": 2}"#),
        ("POST", "search/stream", r#"{"at": 2}"#),
        ("GET", "documents/1?at=2", ""),
        ("GET", "export?at=2", ""),
    ] {
        let statuses = [&shop, &own_admin]
            .map(|token| server.call(token, method, &format!("shop-1/{path}"), body).0);
        assert_eq!(statuses, [403, 200], "{path}");
    }
}

#[test]
fn a_name_that_is_created_again_shows_nothing_of_its_earlier_life() {
    let server = Server::serve();
    let ask = |method, path: &str, body: Value| server.http(method, &format!("n/{path}"), body);
    server.push("n", [json!({"id": 0, "former": "former"})]);
    ask(
        "POST",
        "campaigns",
        json!([{"id": "former", "query": "former"}, {"id": "former-2", "query": "*"}]),
    );
    let old =
        server
            .push("n", (1..3).map(|id| json!({"id": format!("former-{id}"), "former": "former"})))
            ["generation"]
            .take();
    ask("PUT", "catalog/snapshots/former", json!({}));
    let cursor = ask("POST", "search", json!({"limit": 1})).1["cursor"].take();
    let listed = ask("GET", "campaigns?limit=1", json!({})).1["cursor"].take();
    server.run(&["namespace", "drop", "n"]).succeeds();
    server.push("n", [json!({"id": 1})]);

    for path in
        ["schema", "export", "campaigns", "matches/feed", "catalog/log", "catalog/snapshots"]
    {
        let (status, reply) = ask("GET", path, json!({}));
        assert!(status == 200 && !reply.to_string().contains("former"), "{path}: {reply}");
    }
    for request in [
        json!({"at": old}),
        json!({"at": "former"}),
        json!({"statistics_epoch": old}),
        json!({"limit": 1, "cursor": cursor}),
    ] {
        assert_eq!(ask("POST", "search", request).0, 404);
    }
    for path in
        ["locate/former-1".to_owned(), format!("campaigns?cursor={}", listed.as_str().unwrap())]
    {
        assert_eq!(ask("GET", &path, json!({})).0, 404, "{path}");
    }
    assert_ne!(ask("POST", "catalog/restore", json!({"at": old})).0, 200);
}

#[test]
fn keys_rotate_without_a_restart() {
    let server = Guarded::start();
    let (old, works) =
        (server.token("read", "*"), |token: &str| server.call(token, "GET", "bank", "").0 == 200);
    let next = SECRET.to_uppercase();
    server.0.write_file("keys", format!("{next}\n{SECRET}\n"));
    let new = server.token("read", "*");
    eventually("the new key verifies", || works(&new).then_some(()));
    assert!(works(&old));
    server.0.write_file("keys", &next);
    eventually("the old key is gone", || (!works(&old)).then_some(()));
    server.0.run(&["search", "bank", "--token", &new]).succeeds();
    server.0.run(&["search", "bank", "--token", &old]).fails_with(&["not signed"]);
    let shown = server.0.run(&["config", "show", "--set", "auth.keys_file=keys"]).succeeds().stdout;
    assert!(shown.contains("keys_file") && !shown.contains(&next));
}
