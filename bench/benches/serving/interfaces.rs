//! Each feature through the command line, HTTP and gRPC, on a thousand documents and on the corpus.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use ysearch_bench::{
    clients::{Grpc, Http, corpus_path, language, run_command},
    corpus::{self, Article},
    setup::{self, CORPUS},
    timing::{best_of, wall_time},
};
use ysearch_model::{Entropy, SeededEntropy};
use ysearch_proto::v1::{
    DeleteRequest, ExportRequest, GetDocumentRequest, MatchesRequest, NamespaceRequest,
    PushRequest, SearchRequest, VectorQuery, ingest_client::IngestClient,
    matching_client::MatchingClient, namespaces_client::NamespacesClient,
    search_client::SearchClient,
};

const SMALL_DOCUMENTS: usize = 1000;
const LARGE_VECTORS: usize = 100_000;
const DIMENSIONS: usize = 64;
const INPUTS: usize = 20;
const FACET: &str = r#"{"source": {"terms": {"field": "source"}}}"#;

/// A search's further options, in each interface. `{}` in the query stands for the input.
type Search =
    (&'static str, &'static str, &'static [&'static str], fn() -> Value, fn(&mut SearchRequest));

const SEARCHES: [Search; 8] = [
    ("search", "{}", &[], || json!({}), |_| ()),
    ("prefix", "{}*", &[], || json!({}), |_| ()),
    ("fuzzy", "{}~1", &[], || json!({}), |_| ()),
    ("count", "{}", &["--count"], || json!({"count": true}), |it| it.count = true),
    (
        "filter",
        "{}",
        &["--filter", "words:>40"],
        || json!({"filter": "words:>40"}),
        |it| it.filter = language("words:>40"),
    ),
    (
        "sort",
        "{}",
        &["--sort", "words"],
        || json!({"sort": ["words"]}),
        |it| it.sort = vec!["words".into()],
    ),
    (
        "facet",
        "{}",
        &["--aggregations", FACET],
        || json!({"aggregations": FACET.parse::<Value>().ok()}),
        |it| it.aggregations_json = Some(FACET.into()),
    ),
    ("highlight", "{}", &["--highlight"], || json!({"highlight": true}), |it| it.highlight = true),
];

type Call<'a> = &'a dyn Fn(&str) -> Result<()>;

struct Clients {
    address: String,
    http: Http,
    grpc: Grpc,
}

pub fn run() -> Result<()> {
    let (folder, text) = (setup::scratch()?, corpus::read("corpus.jsonl")?);
    let (lines, small) =
        (Vec::from_iter(text.lines().take(SMALL_DOCUMENTS)), folder.path().join("small.jsonl"));
    fs::write(&small, lines.join("\n"))?;
    for (name, file) in [("small", small), ("large", corpus::path("corpus.jsonl")?)] {
        let server = setup::serve(&folder.path().join(name))?;
        setup::push(&server, CORPUS, &file)?;
        let address = server.address.clone();
        let clients =
            Clients { http: Http::new(&address), grpc: Grpc::connect(&address)?, address };
        println!("\n| Mean ms, {name} | Command line | HTTP | gRPC |\n|---|--:|--:|--:|");
        clients.searches()?;
        clients.vectors(
            folder.path(),
            if name == "small" { SMALL_DOCUMENTS } else { LARGE_VECTORS },
        )?;
        clients.others(&lines[..INPUTS], &folder.path().join("one.jsonl").to_string_lossy())?;
        clients.matches()?;
    }
    Ok(())
}

fn row(name: &str, inputs: &[String], calls: [Call<'_>; 3]) -> Result<()> {
    let [cli, http, grpc] = calls.map(|call| {
        let timed = |input: &String| {
            let (outcome, time) = wall_time(|| call(input));
            outcome.map(|()| ((), time))
        };
        best_of(|| inputs.iter().map(timed).collect()).map(|(_, microseconds)| microseconds / 1e3)
    });
    println!("| {name} | {:.2} | {:.2} | {:.2} |", cli?, http?, grpc?);
    Ok(())
}

impl Clients {
    fn searches(&self) -> Result<()> {
        let words = setup::queries(Some("term"))?.into_iter().filter(|word| word.len() > 3);
        let words = Vec::from_iter(words.take(INPUTS));
        for (name, shape, flags, members, adjust) in SEARCHES {
            let cli = |query: &str| {
                run_command(&self.address, &[&["--json", "search", CORPUS, query], flags].concat())
            };
            let http = |query: &str| {
                let mut body = members();
                body["query"] = query.into();
                self.send("POST", "/search", &body.to_string())
            };
            let grpc = |query: &str| {
                let mut request = SearchRequest {
                    namespace: CORPUS.into(),
                    query: language(query),
                    ..<_>::default()
                };
                adjust(&mut request);
                self.grpc.search(request).map(drop)
            };
            let queries = Vec::from_iter(words.iter().map(|word| shape.replace("{}", word)));
            row(name, &queries, [&cli, &http, &grpc])?;
        }
        Ok(())
    }

    /// An exact search among random vectors, in a namespace of their own.
    fn vectors(&self, folder: &Path, count: usize) -> Result<()> {
        let (entropy, file) = (SeededEntropy::new(1), folder.join("vectors.jsonl"));
        let vector = || json!(Vec::from_iter((0..DIMENSIONS).map(|_| entropy.next_u64() as i8)));
        let line = |id| format!("{}\n", json!({"id": id, "v": vector()}));
        fs::write(&file, String::from_iter((0..count).map(line)))?;
        let schema = json!({"fields": [{"name": "v", "type": "vector", "dimensions": DIMENSIONS}]});
        self.http.text("PUT", "/v1/namespaces/vectors/schema", &schema.to_string())?;
        run_command(&self.address, &["push", "vectors", &file.to_string_lossy()])?;
        let cli = |values: &str| {
            run_command(
                &self.address,
                &["--json", "search", "vectors", "--vector", &format!("v={values}")],
            )
        };
        let http = |values: &str| {
            let body = json!({"vector": {"field": "v", "values": values.parse::<Value>()?}});
            self.http.search("vectors", &body).map(drop)
        };
        let grpc = |values: &str| {
            let vector = VectorQuery {
                field: "v".into(),
                values: serde_json::from_str(values)?,
                ..<_>::default()
            };
            let request = SearchRequest {
                namespace: "vectors".into(),
                vector: Some(vector),
                ..<_>::default()
            };
            self.grpc.search(request).map(drop)
        };
        row(
            "vector",
            &Vec::from_iter((0..INPUTS).map(|_| vector().to_string())),
            [&cli, &http, &grpc],
        )
    }

    /// A page of the matches of a campaign for one word.
    fn matches(&self) -> Result<()> {
        let words = Vec::from_iter(setup::queries(Some("term"))?.into_iter().take(INPUTS));
        let campaigns =
            Value::from_iter(words.iter().map(|word| json!({"id": word, "query": word})));
        self.send("POST", "/campaigns", &campaigns.to_string())?;
        let cli = |id: &str| {
            run_command(
                &self.address,
                &["--json", "matches", CORPUS, "--campaign", id, "--limit", "100"],
            )
        };
        let http = |id: &str| self.send("GET", &format!("/matches?campaign={id}"), "");
        let grpc = |id: &str| {
            let request = MatchesRequest {
                namespace: CORPUS.into(),
                campaign: Some(id.into()),
                ..<_>::default()
            };
            self.grpc
                .call(async |channel| MatchingClient::new(channel).matches(request).await)
                .map(drop)
        };
        row("matches", &words, [&cli, &http, &grpc])
    }

    /// The command line pushes each document from `file`.
    fn others(&self, lines: &[&str], file: &str) -> Result<()> {
        let key = |line: &&str| Ok(serde_json::from_str::<Article>(line)?.id);
        let keys = lines.iter().map(key).collect::<Result<Vec<_>>>()?;
        let (cli, namespace) =
            (|words: &[&str]| run_command(&self.address, words), || CORPUS.to_owned());
        let (grpc, once) = (&self.grpc, &[String::new()]);
        let of_key = |key: &str| format!("/documents/{}", key.replace('#', "%23"));
        row(
            "get",
            &keys,
            [
                &|key| cli(&["get", CORPUS, key]),
                &|key| self.send("GET", &of_key(key), ""),
                &|key| {
                    let request = GetDocumentRequest {
                        namespace: namespace(),
                        key: key.into(),
                        ..<_>::default()
                    };
                    grpc.call(async |channel| {
                        SearchClient::new(channel).get_document(request).await
                    })
                    .map(drop)
                },
            ],
        )?;
        row(
            "describe",
            once,
            [&|_| cli(&["namespace", "describe", CORPUS]), &|_| self.send("GET", "", ""), &|_| {
                let request = NamespaceRequest { namespace: namespace() };
                grpc.call(async |channel| NamespacesClient::new(channel).describe(request).await)
                    .map(drop)
            }],
        )?;
        row(
            "export",
            once,
            [&|_| cli(&["export", CORPUS]), &|_| self.send("GET", "/export", ""), &|_| {
                let request = ExportRequest { namespace: namespace(), ..<_>::default() };
                let export = async |channel| {
                    let client = SearchClient::new(channel).max_decoding_message_size(usize::MAX);
                    let mut lines = client.clone().export(request).await?;
                    while lines.get_mut().message().await?.is_some() {}
                    Ok(lines)
                };
                grpc.call(export).map(drop)
            }],
        )?;
        row(
            "push one",
            &Vec::from_iter(lines.iter().map(|&line| line.to_owned())),
            [
                &|line| {
                    fs::write(file, line)
                        .context("a file to push")
                        .and_then(|()| cli(&["push", CORPUS, file]))
                },
                &|line| self.send("POST", "/documents", line),
                &|line| {
                    let documents = line.to_owned().into();
                    let request =
                        PushRequest { namespace: namespace(), documents, ..<_>::default() };
                    grpc.call(async |channel| IngestClient::new(channel).push(request).await)
                        .map(drop)
                },
            ],
        )?;
        row(
            "delete",
            &keys,
            [
                &|key| cli(&["delete", CORPUS, key]),
                &|key| self.send("DELETE", &of_key(key), ""),
                &|key| {
                    let request = DeleteRequest {
                        namespace: namespace(),
                        keys: vec![key.into()],
                        ..<_>::default()
                    };
                    grpc.call(async |channel| IngestClient::new(channel).delete(request).await)
                        .map(drop)
                },
            ],
        )
    }

    fn send(&self, method: &str, path: &str, body: &str) -> Result<()> {
        self.http.text(method, &corpus_path(path), body).map(drop)
    }
}
