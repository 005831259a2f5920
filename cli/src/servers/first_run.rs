//! `serve --load`, and the commands that a newcomer can try next.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ysearch_model::{Analyzer, NamespaceName};
use ysearch_proto::v1::{NamespaceRequest, SearchRequest};
use ysearch_service::ErrorCode;

use super::process::Process;
use crate::{
    client::{Client, call},
    commands::Push,
    output::{self, Members, counted},
};

const DEFAULT_URL: &str = "http://127.0.0.1:7420";

pub async fn greet(process: &Process, load: Option<PathBuf>) -> Result<()> {
    let Some(file) = load else {
        process.announce("ysearch");
        return Ok(());
    };
    let namespace = namespace_of(&file)?;
    let client = Client::of_server(&process.address)?;
    let request = NamespaceRequest { namespace: namespace.to_string() };
    match call!(client, namespaces.describe(request)).await {
        Ok(_) => output::note(format_args!("namespace {namespace} exists, so nothing is loaded")),
        Err(error) if error.code == ErrorCode::NotFound => {
            let loaded = Push::of_file(namespace.clone(), file).send(&client).await?.accepted;
            output::note(format_args!("loaded {} into {namespace}", counted(loaded, "document")));
        }
        Err(error) => return Err(error.into()),
    }
    let word = a_word_in(&client, &namespace).await;
    process.announce("ysearch");
    output::note(suggestions(&process.url(), &namespace, word.as_deref().unwrap_or("*")));
    Ok(())
}

/// `My Books.jsonl.gz` gives `my-books`.
fn namespace_of(file: &Path) -> Result<NamespaceName> {
    let stem = file.file_prefix().unwrap_or_default().to_string_lossy().to_lowercase();
    let words =
        stem.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    name.parse().with_context(|| format!("cannot name a namespace after {}", file.display()))
}

/// A word that a search will find. It has only letters and digits, so no shell acts on it.
async fn a_word_in(client: &Client, namespace: &NamespaceName) -> Option<String> {
    let request = SearchRequest { namespace: namespace.to_string(), ..SearchRequest::default() };
    let hits = call!(client, search.search(request)).await.ok()?.hits;
    let fields: Members = serde_json::from_str(&hits.first()?.fields_json).ok()?;
    let texts =
        fields.values().filter_map(|value| serde_json::from_str::<String>(value.get()).ok());
    let longest = texts.filter(|text| text.contains(' ')).max_by_key(String::len)?;
    let words = Analyzer::default().tokens(&longest).into_iter();
    words.filter(|word| word.chars().all(char::is_alphabetic)).max_by_key(String::len)
}

fn suggestions(url: &str, namespace: &NamespaceName, word: &str) -> String {
    let program = std::env::args().next().unwrap_or_else(|| "ysearch".to_owned());
    let program = shlex::try_quote(&program).unwrap_or_default();
    let server = if url == DEFAULT_URL { "" } else { &format!(" --server {url}") };
    format!(
        "\nTry, in another terminal:\n\n  \
         {program} search {namespace} '{word}'{server}\n  \
         {program} namespace describe {namespace}{server}\n  \
         curl {url}/v1/namespaces/{namespace}/search --json '{{\"query\": \"{word}\"}}'\n\n\
         The console is at {url}/\n"
    )
}

#[test]
fn a_namespace_is_named_after_its_file() {
    let name = |file: &str| namespace_of(Path::new(file)).ok().map(String::from);
    assert_eq!(name("examples/articles.jsonl").unwrap(), "articles");
    assert_eq!(name("My Books (2).jsonl.gz").unwrap(), "my-books-2");
    assert_eq!(name("本.json"), None);
}
