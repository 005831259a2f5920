//! The corpus as a tantivy index, with our analyzer.

use anyhow::Result;
use tantivy::{
    Index, IndexWriter, TantivyDocument, doc,
    indexer::NoMergePolicy,
    schema::{FAST, Field, INDEXED, STORED, STRING, Schema, TEXT},
    tokenizer::{PreTokenizedStream, PreTokenizedString, Token, Tokenizer},
};
use ysearch_model::Analyzer;

use crate::corpus::{self, Article};

pub struct Fields([Field; 5]);

pub fn schema() -> (Schema, Fields) {
    let mut schema = Schema::builder();
    let fields = Fields([
        schema.add_text_field("id", STRING | STORED),
        schema.add_text_field("title", TEXT | STORED),
        schema.add_text_field("body", TEXT | STORED),
        schema.add_text_field("source", STRING | STORED | FAST),
        schema.add_i64_field("words", INDEXED | STORED | FAST),
    ]);
    (schema.build(), fields)
}

impl Fields {
    pub fn document(&self, article: &Article) -> TantivyDocument {
        let [id, title, body, source, words] = self.0;
        doc!(
            id => &*article.id,
            title => &*article.title,
            body => &*article.body,
            source => &*article.source,
            words => article.words,
        )
    }
}

#[derive(Clone)]
pub struct OurAnalyzer;

impl Tokenizer for OurAnalyzer {
    type TokenStream<'a> = PreTokenizedStream;

    fn token_stream(&mut self, text: &str) -> PreTokenizedStream {
        let token = |(position, text)| Token { text, position, ..Token::default() };
        let tokens = Analyzer::default().tokens(text).into_iter().enumerate().map(token).collect();
        PreTokenizedString { text: String::new(), tokens }.into()
    }
}

/// It merges only when it is told to.
pub fn writer(index: &Index) -> Result<IndexWriter> {
    index.tokenizers().register("default", OurAnalyzer);
    let writer = index.writer_with_num_threads(1, 1 << 30)?;
    writer.set_merge_policy(Box::new(NoMergePolicy));
    Ok(writer)
}

/// Into one segment. Gives its documents.
pub fn merge(index: &Index) -> Result<u32> {
    let merged = writer(index)?.merge(&index.searchable_segment_ids()?).wait()?;
    Ok(merged.map_or(0, |merged| merged.num_docs()))
}

pub fn fill(index: &Index, segment_sizes: &[u32]) -> Result<()> {
    let mut writer = writer(index)?;
    let (corpus, (_, fields)) = (corpus::read("corpus.jsonl")?, schema());
    let mut lines = corpus.lines();
    for &size in segment_sizes {
        for line in lines.by_ref().take(size as usize) {
            writer.add_document(fields.document(&serde_json::from_str(line)?))?;
        }
        writer.commit()?;
    }
    Ok(())
}
