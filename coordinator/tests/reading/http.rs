//! The API as it is on the wire, through the listener.

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use ysearch_proto::v1::search_client::SearchClient;
use ysearch_service::{Listener, connect};
use ysearch_store::{Fault, Gate, Method};

use crate::world::{Server, World, query, settings};

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Answer {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{}", self.body))
    }
}

/// In HTTP/1.0, so that the body comes unframed. A path is taken to be under the namespace.
async fn send(address: std::net::SocketAddr, line: &str, headers: &str, body: &str) -> Answer {
    let (method, path) = line.split_once(' ').unwrap_or((line, ""));
    let under =
        if path.starts_with("//") { &path[1..] } else { &format!("/v1/namespaces/docs{path}") };
    let request = format!(
        "{method} {under} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let (mut stream, mut reply) = (TcpStream::connect(address).await.unwrap(), String::new());
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.read_to_string(&mut reply).await.unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    Answer { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
}

async fn ok(server: &Server, line: &str, body: &str) -> Value {
    let answer = send(server.address, line, "", body).await;
    assert_eq!(answer.status, 200, "{line}: {}", answer.body);
    answer.json()
}

async fn serve(world: &World, assignments: &[&str]) -> Server {
    Server::start(world.reader(1, assignments).api.routes(), &settings(&[])).await
}

#[tokio::test]
async fn a_namespace_goes_from_its_schema_to_its_drop() {
    let world = World::new().await;
    let server = &serve(&world, &[]).await;
    let schema =
        ok(server, "PUT /schema", r#"{"fields": [{"name": "title", "type": "text"}]}"#).await;
    assert_eq!((&schema["version"], &ok(server, "GET /schema", "").await), (&json!(1), &schema));

    let documents = r#"[{"id": "a/b c", "title": "One", "_version": 5, "_payload": "AAE="}, {"id": 2, "title": "Two"}]"#;
    let written = json!({"state": "published", "accepted": 2, "superseded": 0, "superseded_keys": [], "generation": 2});
    assert_eq!(ok(server, "POST /documents", documents).await, written);
    let document = ok(server, "GET /documents/a%2Fb%20c", "").await;
    assert_eq!(
        [&document["version"], &document["payload"], &document["fields"]["title"]],
        ["5", "AAE=", "One"]
    );

    let spooled = ok(server, "DELETE /documents/2?flush=false", "").await;
    assert_eq!(spooled["state"], "spooled");
    let receipts = json!({"receipts": [spooled["receipt"]]}).to_string();
    assert_eq!(ok(server, "POST /flush", &receipts).await["state"], "published");
    assert_eq!(send(server.address, "GET /documents/2", "", "").await.status, 404);
    assert_eq!(ok(server, "GET /documents/2?at=2", "").await["key"], "2");
    assert_eq!(
        ok(server, "POST /delete?version=4", r#"{"keys": ["a/b c"]}"#).await["superseded"],
        1
    );

    assert_eq!(ok(server, "GET", "").await["documents"], 1);
    let tokens = ok(server, "POST /analyze", r#"{"field": "title", "text": "Ａ b"}"#).await;
    assert_eq!(
        tokens["tokens"],
        json!([{"text": "a", "position": 0}, {"text": "b", "position": 1}])
    );
    assert_eq!(ok(server, "GET /catalog/log?limit=2", "").await["generations"][1]["generation"], 3);
    assert_eq!(ok(server, "POST /catalog/verify", "").await["generation"], 4);
    assert_eq!(
        ok(server, "GET //v1/namespaces", "").await,
        json!({"namespaces": [{"name": "docs"}]})
    );
    ok(server, "DELETE", "").await;
    assert_eq!(send(server.address, "POST /search", "", "").await.status, 404);
}

#[tokio::test]
async fn hits_show_the_fields_asked_for_as_pushed_and_name_those_that_they_predate() {
    let world = World::new().await;
    let server = &serve(&world, &[]).await;
    ok(
        server,
        "POST /documents",
        "[{\"id\": \"old\",\n\"n\": 1678358612977389569, \"o\": {\"x\": 1.50}}]",
    )
    .await;
    ok(server, "POST /documents", r#"{"id": "new", "late": "x"}"#).await;
    let hit =
        async |body: Value| ok(server, "POST /search", &body.to_string()).await["hits"][0].take();
    let old = hit(json!({"filter": "id:old"})).await;
    assert_eq!(
        (&old["fields"]["n"], &old["unavailable"]),
        (&json!(1678358612977389569_u64), &json!(["late"]))
    );
    assert_eq!(hit(json!({"query": "late:x"})).await.get("unavailable"), None);
    let some =
        hit(json!({"filter": {"in": {"field": "id", "values": ["old"]}}, "fields": ["o"]})).await;
    assert_eq!((&some["fields"], some.get("unavailable")), (&json!({"o": {"x": 1.5}}), None));
    assert_eq!(hit(json!({"fields": []})).await["fields"], json!({}));

    let lines = send(server.address, "POST /search/stream", "", "").await.body;
    assert!(lines.contains("1.50"));
    let lines: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((lines.len(), &lines[2]["count"]), (3, &json!(2)));
}

#[tokio::test]
async fn every_refusal_is_json_that_names_its_cause() {
    let world = World::with_segments(1, 5).await;
    let server = serve(&world, &["limits.request_bytes=100"]).await;
    for (line, headers, body, status, cause) in [
        ("POST /search", "", r#"{"qeury": "a"}"#, 400, "qeury"),
        ("POST /search", "", r#"{"limit": -1}"#, 400, "limit"),
        ("POST /search", "", r#"{"limit": 10001}"#, 413, "limits.hits"),
        ("POST /search", "", r#"["a"]"#, 400, "JSON object"),
        ("POST /search", "", r#"{"query": "a AND"}"#, 400, "column"),
        ("POST /search", "", r#"{"filter": ""}"#, 400, "empty"),
        ("POST /search", "", r#"{"fields": ["boyd"]}"#, 400, "body"),
        ("POST /search", "", r#"{"timeout": "soon"}"#, 400, "timeout"),
        ("POST /search", "", r#"{"at": 1, "consistency": "strong"}"#, 400, "`at`"),
        ("POST /search", "", r#"{"min_generation": 99}"#, 409, "99"),
        ("POST /search?limit=1", "", "", 400, "limit"),
        ("POST /documents?flush=maybe", "", "", 400, "flush"),
        ("POST /documents", "", &" ".repeat(101), 413, "limits.request_bytes"),
        ("POST /documents", "Content-Encoding: gzip\r\n", "", 400, "Content-Encoding"),
        ("DELETE /documents/a?version=99999999999999999999", "", "", 400, "version"),
        ("GET //v1/namespaces/Upper", "", "", 400, "Upper"),
        ("GET /nothing", "", "", 404, "/nothing"),
        ("GET /search", "", "", 405, "GET"),
        ("GET", "Host: other.test\r\n", "", 403, "other.test"),
        ("DELETE", "Host: localhost\r\nOrigin: http://other.test\r\n", "", 403, "other.test"),
    ] {
        let answer = send(server.address, line, headers, body).await;
        let message = answer.json()["error"]["message"].to_string();
        assert!(
            answer.status == status && message.contains(cause),
            "{line} {body}: {} {message}",
            answer.status
        );
        assert_eq!(answer.head.contains("retry-after"), status == 503);
    }
    assert_eq!(ok(&server, "GET", "").await["documents"], 5);
}

#[tokio::test]
async fn grpc_shares_the_port_and_gives_the_same_reply() {
    let world = World::with_segments(2, 20).await;
    let server = serve(&world, &[]).await;
    let channel = connect(&server.address.to_string()).unwrap();
    let reply = SearchClient::new(channel.clone()).search(query("w0 w1")).await.unwrap();
    let over_http =
        send(server.address, "POST /search", "", r#"{"query": "w0 w1", "count": true}"#).await;
    assert_eq!(serde_json::to_string(reply.get_ref()).unwrap(), over_http.body.trim_end());

    let health = HealthClient::new(channel).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(health.get_ref().status(), ServingStatus::Serving);
    ok(&server, "GET //healthz", "").await;
    ok(&server, "GET //readyz", "").await;
}

#[tokio::test]
async fn a_shutdown_lets_a_request_under_way_finish() {
    let world = World::with_segments(1, 5).await;
    let (reader, gate) = (world.reader(1, &[]), Gate::default());
    reader.store.once(Method::Get, "latest", Fault::PauseBefore(gate.clone()));
    let server = Server::start(reader.api.routes(), &settings(&[])).await;
    let answer = tokio::spawn(send(server.address, "POST /search", "", ""));
    gate.reached().await;
    let mut drained = Box::pin(server.drain());
    for _ in 0..20 {
        assert!(futures::poll!(&mut drained).is_pending());
        tokio::task::yield_now().await;
    }
    gate.open();
    drained.await;
    assert_eq!(answer.await.unwrap().status, 200);
}

#[tokio::test]
async fn an_address_other_than_loopback_is_refused_before_it_is_bound() {
    let refusal = Listener::bind("0.0.0.0:0", false, &settings(&[])).await.err().unwrap();
    assert!(refusal.message.contains("--insecure"));
}
