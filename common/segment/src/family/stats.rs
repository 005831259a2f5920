//! How often each term occurs, in blocks that run parallel to those of the term dictionary: the
//! documents, packed, and then the occurrences beyond one in each.

use ysearch_model::{Malformed, wire::Reader};
use ysearch_proto::storage::BlockList;

use crate::{
    container::{Family, ListWriter, Output},
    encoding::packed::{pack, unpack},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TermStatistics {
    pub documents: u32,
    pub occurrences: u32,
}

pub struct StatsWriter {
    list: ListWriter,
    documents: Vec<u32>,
    repeats: Vec<u32>,
}

impl StatsWriter {
    pub fn new() -> Self {
        Self { list: ListWriter::new(Family::Stats), documents: Vec::new(), repeats: Vec::new() }
    }

    pub fn push(&mut self, TermStatistics { documents, occurrences }: TermStatistics) {
        self.documents.push(documents);
        self.repeats.push(occurrences - documents);
        self.list.count_entry();
    }

    pub fn end_block(&mut self, output: &mut Output<'_>) {
        for numbers in [&mut self.documents, &mut self.repeats] {
            pack(numbers, &mut self.list.block);
            numbers.clear();
        }
        self.list.end_block(output);
    }

    pub fn finish(mut self, output: &mut Output<'_>) -> BlockList {
        self.end_block(output);
        self.list.finish(output)
    }
}

pub fn decode(bytes: &[u8], count: usize) -> Result<Vec<TermStatistics>, Malformed> {
    let mut reader = Reader(bytes);
    let (documents, repeats) = (unpack(&mut reader, count)?, unpack(&mut reader, count)?);
    let statistics = |(documents, repeats): (u32, u32)| TermStatistics {
        documents,
        occurrences: documents.saturating_add(repeats),
    };
    Ok(documents.into_iter().zip(repeats).map(statistics).collect())
}
