//! Campaigns and their matches, by every way of asking.

use std::{collections::BTreeMap, fs, path::PathBuf, thread};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Store, addresses},
    harness::{SWEEP_AT_ONCE, Server, eventually, files_under, objects_under},
};

const WORDS: [&str; 9] =
    ["raft", "rafts", "craft", "log", "lease", "leader", "vote", "term", "東京"];
const EAGER: [&str; 2] = ["--set", "matching.interval=20ms"];

/// Scores by campaign and article.
type Matches = BTreeMap<(String, String), Value>;

fn start(options: &[&str]) -> Server {
    let server = Server::start(&[&["serve"], options].concat());
    server.apply_schema("n", &schema(0)).succeeds();
    server
}

/// Later versions weigh a field otherwise, and add one.
fn schema(version: u32) -> Value {
    let mut fields = vec![
        json!({"name": "body", "type": "text", "weight": 1 + version}),
        json!({"name": "tag", "type": "keyword"}),
        json!({"name": "n", "type": "number"}),
    ];
    fields.extend((version > 0).then(|| json!({"name": "title", "type": "text"})));
    json!({"fields": fields})
}

#[track_caller]
fn ask(server: &Server, method: &str, path: &str, body: impl ToString) -> Value {
    let (status, reply) = server.http(method, &format!("n/{path}"), body);
    assert_eq!(status, 200, "{reply}");
    reply
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn percolated(server: &Server, articles: Value) -> Matches {
    let results = ask(server, "POST", "percolate", articles)["results"].take();
    let pairs = results.as_array().unwrap().iter().flat_map(|result| {
        let campaigns = result["campaigns"].as_array().unwrap().iter();
        campaigns.map(|it| ((text(&it["id"]), text(&result["key"])), it["score"].clone()))
    });
    pairs.collect()
}

fn paged(server: &Server, which: &str, matches: &mut Matches) {
    let mut cursor = String::new();
    loop {
        let page = ask(server, "GET", &format!("matches?{which}&limit=4{cursor}"), "");
        for found in page["matches"].as_array().unwrap() {
            let pair = (text(&found["campaign"]), text(&found["article"]));
            assert_eq!(matches.insert(pair, found["score"].clone()), None, "{found} came twice");
        }
        let Some(next) = page["cursor"].as_str() else { return };
        cursor = format!("&cursor={next}");
    }
}

/// The entries up to the feed's end. It moves the cursor there.
fn fed(server: &Server, after: &mut String) -> Vec<Value> {
    let mut entries = Vec::new();
    loop {
        let page = ask(server, "GET", &format!("matches/feed?limit=3{after}"), "");
        *after = format!("&after={}", text(&page["cursor"]));
        match page["matches"].as_array().unwrap() {
            found if found.is_empty() => return entries,
            found => entries.extend(found.clone()),
        }
    }
}

fn names(entries: &[Value]) -> Vec<String> {
    let name =
        |it: &Value| ["campaign", "article", "version"].map(|part| text(&it[part])).join(" ");
    entries.iter().map(name).collect()
}

fn stored(server: &Server, folder: &str) -> Vec<PathBuf> {
    objects_under(&server.data().join("bucket/ns/n").join(folder))
}

fn words(dice: &mut StdRng, most: usize) -> String {
    Vec::from_iter((0..dice.random_range(1..=most)).map(|_| *WORDS.choose(dice).unwrap())).join(" ")
}

fn query(dice: &mut StdRng, depth: u32) -> String {
    let word = words(dice, 1);
    match dice.random_range(0..if depth == 0 { 8 } else { 14 }) {
        0..3 => word,
        3 => format!("\"{word} {}\"~{}", words(dice, 2), dice.random_range(0..2)),
        4 => format!("{}*", ["ra", "lea", "t"].choose(dice).unwrap()),
        5 => format!("{word}~1"),
        6 => format!("n:[{} TO 6]^2", dice.random_range(0..6)),
        7 => format!("tag:{word}"),
        8 => format!("(NOT {})", query(dice, depth - 1)),
        shape => {
            let [one, other] = [(); 2].map(|()| query(dice, depth - 1));
            match shape {
                9 => format!("({one} OR {other})"),
                10 => format!("(+{one} {other})"),
                11 => format!("({one} -{other})"),
                _ => format!("({one} AND {other})"),
            }
        }
    }
}

/// Writes at random, and after each round compares every way of asking with searches.
fn agree(seed: u64, server: &Server, settle: impl Fn()) {
    let dice = &mut StdRng::seed_from_u64(seed);
    let (mut articles, mut campaigns, mut after) =
        (BTreeMap::new(), BTreeMap::new(), String::new());
    let mut compared = 0;
    let mut all_fed = Vec::new();
    for round in 0..9 {
        let mut campaign = |_| {
            let mut campaign =
                json!({"id": format!("c{}", dice.random_range(0..30)), "query": query(dice, 2)});
            match dice.random_range(0..10) {
                0 => campaign = json!({"id": campaign["id"], "_deleted": true}),
                1 => campaign["filter"] = json!({"in": {"field": "n", "values": [1, 2, 5]}}),
                2 => campaign["filter"] = "NOT id:a3 AND n:<7".into(),
                3 => campaign["min_score"] = 0.7.into(),
                _ => {}
            }
            campaigns.insert(text(&campaign["id"]), campaign.clone());
            campaign
        };
        ask(
            server,
            "POST",
            "campaigns",
            Value::from_iter((0..if round == 0 { 25 } else { 3 }).map(&mut campaign)),
        );
        campaigns.retain(|_, campaign| campaign["_deleted"].is_null());
        match round {
            3 => drop(server.apply_schema("n", &schema(1)).succeeds()),
            5 | 7 => drop(ask(server, "POST", "compact", json!({"full": round == 7}))),
            _ => {}
        }
        let mut pushed = BTreeMap::new();
        for _ in 0..12 {
            let id = format!("a{}", dice.random_range(0..30));
            let mut article = json!({"id": id, "body": words(dice, 6), "tag": words(dice, 1), "n": dice.random_range(0..9)});
            match dice.random_range(0..8) {
                0 => article = json!({"id": id, "_deleted": true}),
                1..4 if round >= 3 => article["title"] = words(dice, 2).into(),
                _ => {}
            }
            pushed.insert(id, article);
        }
        ask(server, "POST", "documents", Value::from_iter(pushed.values().cloned()));
        articles.extend(pushed.clone());
        articles.retain(|_, article| article["_deleted"].is_null());
        settle();

        let (mut searched, mut by_campaign, mut by_article) = <(Matches, _, _)>::default();
        for (id, campaign) in &campaigns {
            let request =
                json!({"query": campaign["query"], "filter": campaign["filter"], "limit": 99});
            let (hits, least) =
                (server.search("n", request)["hits"].take(), campaign["min_score"].as_f64());
            let hits = hits.as_array().unwrap().iter().filter(|hit| hit["score"].as_f64() >= least);
            searched
                .extend(hits.map(|hit| ((id.clone(), text(&hit["key"])), hit["score"].clone())));
            paged(server, &format!("campaign={id}"), &mut by_campaign);
        }
        articles.keys().for_each(|key| paged(server, &format!("article={key}"), &mut by_article));
        assert_eq!(
            percolated(server, articles.values().cloned().collect()),
            searched,
            "round {round}"
        );
        assert_eq!([&by_campaign, &by_article], [&searched; 2], "round {round}");
        compared += searched.len();

        searched.retain(|(_, key), _| pushed.contains_key(key));
        let entries = fed(server, &mut after);
        let pair =
            |it: &Value| ((text(&it["campaign"]), text(&it["article"])), it["score"].clone());
        assert_eq!(
            (entries.len(), Matches::from_iter(entries.iter().map(pair))),
            (searched.len(), searched)
        );
        all_fed.extend(entries);
    }
    assert_eq!(fed(server, &mut String::new()), all_fed, "later generations change no entry");
    assert!(compared > 500, "{compared}");
}

#[test]
fn percolation_matches_on_demand_and_the_feed_agree_with_search() {
    (0..2).for_each(|seed| agree(seed, &start(&["--set", "matching.interval=1h"]), || ()));
}

#[test]
fn cells_and_tables_agree_with_search() {
    for seed in 2..4 {
        let server = start(&EAGER);
        let tables = std::cell::Cell::new(0);
        let has_more =
            || Some(stored(&server, "match/tables").len()).filter(|now| *now > tables.get());
        agree(seed, &server, || tables.set(eventually("a table is written", has_more)));
    }
}

#[test]
fn the_cases_that_other_percolators_got_wrong() {
    let server = start(&[]);
    let queries =
        [("twice", "a AND a AND b"), ("nested", "(a AND b) OR c OR d"), ("not", "NOT spam")];
    ask(
        &server,
        "POST",
        "campaigns",
        Value::from_iter(queries.map(|(id, query)| json!({"id": id, "query": query}))),
    );
    let matching = |body: &str| {
        Vec::from_iter(
            percolated(&server, json!({"id": 1, "body": body})).into_keys().map(|it| it.0),
        )
    };
    assert_eq!(matching("a b"), ["nested", "not", "twice"]);
    assert_eq!([matching("a"), matching("ham"), matching("")], [["not"]; 3]);
    assert!(matching("spam").is_empty());
}

#[test]
fn a_bad_campaign_is_refused_with_its_line_and_nothing_is_stored() {
    let server = start(&[]);
    for (bad, cause) in [
        (r#"{"id": "b", "query": "(raft"}"#, "column"),
        (r#"{"id": "b", "query": "bodyy:raft"}"#, "body"),
        (r#"{"id": "b", "qeury": "raft"}"#, "qeury"),
        (r#"{"id": "b"}"#, "needs a `query`"),
    ] {
        server.write_file("c.jsonl", format!("{{\"id\": \"a\", \"query\": \"raft\"}}\n\n{bad}\n"));
        server.run(&["campaign", "push", "n", "c.jsonl"]).fails_with(&["c.jsonl", "3", cause]);
    }
    assert_eq!(server.json(&["campaign", "list", "n"])["campaigns"], json!([]));
    server.run(&["campaign", "push", "absent", "c.jsonl"]).fails_with(&["schema"]);
}

#[test]
fn campaigns_are_versioned_and_deleted_like_documents_through_folds() {
    let server = start(&[]);
    let push = |version: u32| {
        ask(&server, "POST", "campaigns", json!({"id": "c", "query": "raft", "_version": version}))
    };
    let listed = || server.json(&["campaign", "list", "n"])["campaigns"][0]["version"].clone();
    push(5);
    assert_eq!((&push(3)["superseded_keys"], listed()), (&json!(["c"]), json!("5")));
    server.run(&["campaign", "delete", "n", "c", "unknown"]).succeeds();
    ask(&server, "POST", "compact", json!({"full": true}));
    assert_eq!((&push(5)["superseded"], listed()), (&json!(1), Value::Null));
    push(6);
    assert_eq!(listed(), "6");
    assert_eq!(
        server.http("POST", "n/campaigns", json!({"id": "c", "query": "raft", "_version": "0"})).0,
        409
    );

    server.push("n", [json!({"id": "old", "body": "raft"})]);
    let before = server.json(&["namespace", "describe", "n"])["generation"].to_string();
    server.run(&["namespace", "drop", "n"]).succeeds();
    server.run(&["catalog", "restore", "n", &before]).succeeds();
    assert_eq!(server.json(&["matches", "n", "--campaign", "c"])["matches"][0]["article"], "old");
}

#[test]
fn the_feed_skips_a_repeated_version_and_waits_for_a_new_one() {
    let (server, mut after) = (start(&[]), String::new());
    let push =
        |version: u32| server.push("n", [json!({"id": "a", "body": "raft", "_version": version})]);
    push(1);
    ask(&server, "POST", "campaigns", json!({"id": "c", "query": "raft"}));
    [2, 2, 1, 3].into_iter().for_each(|version| drop(push(version)));
    ask(&server, "POST", "compact", json!({"full": true}));
    assert_eq!(names(&fed(&server, &mut after)), ["c a 2", "c a 3"]);
    thread::scope(|scope| {
        let waiting =
            scope.spawn(|| ask(&server, "GET", &format!("matches/feed?wait=4m{after}"), ""));
        let following = scope.spawn(|| server.run(&["matches", "n", "--follow", "--limit", "3"]));
        push(4);
        assert_eq!(names(waiting.join().unwrap()["matches"].as_array().unwrap()), ["c a 4"]);
        assert!(
            following
                .join()
                .unwrap()
                .succeeds()
                .stdout
                .lines()
                .last()
                .unwrap()
                .starts_with("c\ta\t4")
        );
    });
}

#[test]
fn a_cursor_past_retention_or_a_drop_says_so() {
    let (server, mut after) = (start(&["--set", "catalog.retention=0s"]), String::new());
    fed(&server, &mut after);
    let refusal =
        || server.http("GET", &format!("n/matches/feed?limit=1{after}"), "").1.to_string();
    (0..2).for_each(|id| drop(server.push("n", [json!({"id": id})])));
    eventually("the cursor is refused", || refusal().contains("past retention").then_some(()));
    server.run(&["namespace", "drop", "n"]).succeeds();
    server.push("n", [json!({"id": 1})]);
    assert!(refusal().contains("dropped"), "{}", refusal());
}

#[test]
fn a_sweep_takes_the_batches_cells_and_tables_that_nothing_needs() {
    let sweeping = SWEEP_AT_ONCE.map(|setting| ["--set", setting]);
    let server = start(&[&EAGER, sweeping.as_flattened()].concat());
    for id in 0..3 {
        ask(&server, "POST", "campaigns", json!({"id": id, "query": "raft"}));
        server.push("n", [json!({"id": id, "body": "raft"})]);
    }
    eventually("all cells are made", || (stored(&server, "match/cells").len() == 9).then_some(()));
    ask(&server, "POST", "compact", json!({"purge_deleted": true, "full": true}));
    let left = |folder| files_under(&server.data().join("bucket/ns/n").join(folder)).len();
    eventually("one of each is left", || {
        ask(&server, "POST", "gc", "");
        (["campaigns", "match/cells", "match/tables"].map(left) == [1; 3]).then_some(())
    });
    assert_eq!(
        ask(&server, "GET", "matches?article=1", "")["matches"].as_array().unwrap().len(),
        3
    );
}

#[test]
fn matchers_write_the_same_bytes_remake_what_is_lost_and_redo_nothing() {
    let cluster = Cluster::start(Store::folder(), &[]);
    let (writer, control) = (&cluster.coordinator, addresses(&cluster.control));
    writer.apply_schema("n", &schema(0)).succeeds();
    let dice = &mut StdRng::seed_from_u64(9);
    for part in 0..2 {
        let campaigns =
            (0..20).map(|id| json!({"id": format!("{part}-{id}"), "query": query(dice, 2)}));
        ask(writer, "POST", "campaigns", Value::from_iter(campaigns));
        writer.push(
            "n",
            (0..50).map(|id| json!({"id": format!("{part}-{id}"), "body": words(dice, 6)})),
        );
    }
    let matcher =
        || cluster.store.start(&[&["matcher", "--control", &control], &EAGER[..]].concat());
    let folder = PathBuf::from(&cluster.store.url).join("ns/n/match");
    let written = || {
        let is_whole = |files: &Vec<PathBuf>| files.len() == 6 && *files == files_under(&folder);
        let files = eventually("four cells and two tables", || {
            Some(objects_under(&folder)).filter(is_whole)
        });
        let read = |file: PathBuf| {
            (fs::read(&file).unwrap(), fs::metadata(&file).unwrap().modified().unwrap(), file)
        };
        Vec::from_iter(files.into_iter().map(read))
    };
    let (mut first, by_first) = (matcher(), written());
    first.kill();
    fs::remove_dir_all(&folder).unwrap();
    let (mut second, by_second) = (matcher(), written());
    assert!(
        by_first.iter().zip(&by_second).all(|(one, other)| one.0 == other.0 && one.2 == other.2)
    );

    second.kill();
    fs::remove_file(&by_second[0].2).unwrap();
    second.restart();
    assert_eq!(written()[0].0, by_second[0].0);
    assert_eq!(written()[1..], by_second[1..]);

    let (workers, matchers) =
        (addresses(&cluster.workers), format!("{},{}", first.address, second.address));
    let reader =
        cluster.store.start(&["coordinator", "--workers", &workers, "--matchers", &matchers]);
    assert!(!percolated(&reader, json!({"id": 1, "body": WORDS.join(" ")})).is_empty());
    writer.run(&["matches", "n", "--campaign", "0-0"]).fails_with(&["--matchers"]);
}
