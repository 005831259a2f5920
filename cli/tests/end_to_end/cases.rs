//! Inputs that other engines have got wrong.

use serde_json::{Value, json};

use crate::harness::{Server, keys_of};

fn server_with(documents: impl IntoIterator<Item = Value>) -> Server {
    let server = Server::serve();
    server.push("n", documents);
    server
}

#[test]
fn integers_beyond_a_double_stay_distinct() {
    let numbers = [1678358612977389568_u64, 1678358612977389569];
    let server = server_with(numbers.map(|number| json!({"id": number, "n": number})));
    let [low, high] = numbers.map(|number| number.to_string());
    assert_eq!(server.keys("n", &["--filter", &format!("n:>{low}")]), [&*high]);
    assert_eq!(server.keys("n", &["--filter", &format!("n:[* TO {high}}}")]), [&*low]);
    for (number, key) in numbers.into_iter().zip([&*low, &*high]) {
        assert_eq!(server.keys("n", &["--filter", &format!("n:{number}")]), [key]);
        let reply =
            server.search("n", json!({"filter": {"in": {"field": "n", "values": [number]}}}));
        assert_eq!(keys_of(&reply), [key]);
        assert_eq!(reply["hits"][0]["fields"]["n"].as_u64(), Some(number));
        assert_eq!(server.json(&["get", "n", key])["fields"]["n"].as_u64(), Some(number));
        assert_eq!(server.run(&["get", "n", key]).stdout.matches(key).count(), 2);
    }
}

#[test]
fn time_bounds_are_not_rounded() {
    let server = server_with([
        json!({"id": "noon", "at": "2017-05-24T12:00:00.500Z"}),
        json!({"id": "day", "at": "2017-05-24"}),
    ]);
    assert_eq!(server.keys("n", &["at:>2017-05-24T12:00:00Z"]), ["noon"]);
    assert_eq!(server.keys("n", &["--filter", "at:<=2017-05-24T12:00:00Z"]), ["day"]);
    assert!(server.keys("n", &["--filter", "at:>2017-05-24T14:00:00.5+02:00"]).is_empty());
    server.run(&["search", "n", "at:<=2017-05"]).fails_with(&["\"at\"", "2017-05", "timestamp"]);
}

#[test]
fn a_word_is_found_inside_text_without_spaces() {
    let texts = [("a", "東京バナナ"), ("b", "東京特許許可局"), ("c", "京都の東")];
    let server = server_with(texts.map(|(id, text)| json!({"id": id, "text": text})));
    assert_eq!(server.keys("n", &["東京"]), ["a", "b"]);
    assert_eq!(server.keys("n", &["--text", "東京"]), ["a", "b"]);
}

#[test]
fn long_words_and_keywords_are_found_whole() {
    let server = Server::serve();
    let fields = json!([{"name": "word", "type": "text"}, {"name": "tag", "type": "keyword"}]);
    server.apply_schema("n", &json!({"fields": fields})).succeeds();
    let long = ["a", "b"].map(|last| "x".repeat(299) + last);
    server.push("n", [0, 1].map(|at| json!({"id": at, "word": long[at], "tag": long[at]})));
    assert_eq!(server.keys("n", &[&long[0]]), ["0"]);
    assert_eq!(server.keys("n", &["--filter", &format!("tag:{}", long[1])]), ["1"]);
}

#[test]
fn negations_mean_what_logic_says() {
    let texts = ["a", "b", "c", "a b", "a c", "b c", "a b c"];
    let server = server_with(texts.map(|text| json!({"id": text, "text": text})));
    for query in ["a AND NOT b", "+a -b", "-b a"] {
        assert_eq!(server.keys("n", &[query]), ["a", "a c"], "{query}");
    }
    for query in ["b AND NOT (NOT a AND NOT c)", "b AND (a OR c)"] {
        assert_eq!(server.keys("n", &[query]), ["a b", "a b c", "b c"], "{query}");
    }
    assert_eq!(server.keys("n", &["-a -b"]), ["c"]);
}

#[test]
fn brackets_nest_up_to_a_limit() {
    let server = server_with([json!({"id": 1, "text": "a"})]);
    let nested = |depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(server.keys("n", &[&nested(25)]), ["1"]);
    server.run(&["search", "n", &nested(10_000)]).fails_with(&["limits.nesting"]);
    let tree = format!("{}\"a\"{}", "{\"not\":".repeat(10_000), "}".repeat(10_000));
    let (status, reply) = server.http("POST", "n/search", format!("{{\"query\": {tree}}}"));
    assert!(status / 100 == 4 && reply.to_string().contains("limits.nesting"), "{reply}");
}

#[test]
fn escaped_and_typed_text_is_literal() {
    let texts = [("colon", "abc:def"), ("apart", "def abc"), ("fish", "fish"), ("c", "c++")];
    let server = server_with(texts.map(|(id, text)| json!({"id": id, "text": text})));
    assert_eq!(server.keys("n", &[r"abc\:def"]), ["colon"]);
    assert_eq!(server.keys("n", &["--text", "fish days:"]), ["fish"]);
    assert_eq!(server.keys("n", &["--text", "c++ ("]), ["c"]);
    server.run(&["search", "n", "c++ ("]).fails_with(&["column"]);
}
