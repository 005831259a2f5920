//! A vector field: the originals by ordinal, and their codes by **cell**, a cluster of directions.
//!
//! An original is sized, and empty for a document without one. A cell is a block: packed gaps of
//! ordinals, then the codes. One more block has each cell's radius, and then its centre as a code.

mod clustering;
mod codes;

use std::sync::Arc;

use ysearch_model::{
    Field, FieldId, Malformed, Vector,
    wire::{Reader, Writer},
};
use ysearch_proto::storage::VectorFieldIndex;
use ysearch_store::{Attempt, Blocks, Decoded};

pub use self::codes::{Codes, Estimate, Probe};
use crate::{
    container::{BlockIndex, Family, Files, ListWriter, LoneBlock, Output},
    encoding::packed::{close_gaps, pack, push_gaps, unpack},
};

/// Codes are clustered this many bytes at a time, which bounds a merge's memory.
const LOT_BYTES: usize = 192 << 20;

pub struct VectorFieldWriter {
    index: VectorFieldIndex,
    originals: ListWriter,
    cells: ListWriter,
    documents: u32,
    /// The lot under way.
    ordinals: Vec<u32>,
    codes: Codes,
    centres: Codes,
    radii: Vec<u8>,
}

impl VectorFieldWriter {
    pub fn new(field: &Field) -> Self {
        let stored_as = field.stored.then(|| field.name.clone());
        Self {
            index: VectorFieldIndex {
                field: field.id.0,
                dimensions: field.dimensions,
                stored_as,
                ..<_>::default()
            },
            originals: ListWriter::new(Family::Vectors),
            cells: ListWriter::new(Family::Vectors),
            documents: 0,
            ordinals: Vec::new(),
            codes: Codes::new(field.dimensions),
            centres: Codes::new(field.dimensions),
            radii: Vec::new(),
        }
    }

    /// Takes each document in turn.
    pub fn push(&mut self, output: &mut Output<'_>, vector: Option<&Vector>) {
        let mut original = Vec::new();
        if let Some(vector) = vector {
            vector.encode(&mut original);
            self.ordinals.push(self.documents);
            self.codes.push(&vector.direction());
        }
        self.documents += 1;
        self.originals.block.sized(&original);
        self.originals.count_entry();
        if self.originals.is_full() {
            self.originals.end_block(output);
        }
        if self.codes.len() * (self.index.dimensions as usize).next_multiple_of(64) >= LOT_BYTES {
            self.end_lot(output);
        }
    }

    pub fn finish(mut self, output: &mut Output<'_>) -> VectorFieldIndex {
        self.end_lot(output);
        (0..self.centres.len()).for_each(|cell| self.centres.write(cell, &mut self.radii));
        VectorFieldIndex {
            originals: Some(self.originals.finish(output)),
            cells: Some(self.cells.finish(output)),
            centres: Some(output.block(Family::Vectors, &self.radii)),
            ..self.index
        }
    }

    fn end_lot(&mut self, output: &mut Output<'_>) {
        if self.codes.is_empty() {
            return;
        }
        let dimensions = self.index.dimensions;
        let codes = std::mem::replace(&mut self.codes, Codes::new(dimensions));
        for cluster in clustering::cluster(&codes, dimensions) {
            let ordinals: Vec<_> =
                cluster.members.iter().map(|&at| self.ordinals[at as usize]).collect();
            let mut gaps = Vec::new();
            push_gaps(&ordinals, &mut gaps);
            pack(&gaps, &mut self.cells.block);
            for member in cluster.members {
                codes.write(member as usize, &mut self.cells.block);
                self.cells.count_entry();
            }
            self.cells.end_block(output);
            self.centres.push(&cluster.centre);
            self.radii.extend(cluster.radius.to_le_bytes());
        }
        self.ordinals.clear();
    }
}

#[derive(Debug)]
pub struct VectorField {
    pub id: FieldId,
    pub(crate) dimensions: u32,
    /// Its name in a row, if it is stored.
    pub(crate) stored_as: Option<String>,
    documents: u32,
    pub(crate) originals: BlockIndex,
    cells: BlockIndex,
    centres: LoneBlock,
}

/// For each cell.
pub struct Centres {
    pub codes: Codes,
    pub radii: Vec<f32>,
}

pub struct Cell {
    /// Ascending, and parallel to the codes.
    pub ordinals: Vec<u32>,
    pub codes: Codes,
}

impl VectorField {
    pub(crate) fn open(
        index: VectorFieldIndex,
        files: &Files,
        documents: u32,
    ) -> Result<Self, Malformed> {
        Ok(Self {
            id: FieldId(index.field),
            dimensions: index.dimensions,
            stored_as: index.stored_as,
            documents,
            originals: files.index(Family::Vectors, index.originals)?,
            cells: files.index(Family::Vectors, index.cells)?,
            centres: files.block(Family::Vectors, index.centres)?,
        })
    }

    /// A search starts here, so this is where the schema's `dimensions` are checked.
    pub fn centres(&self, blocks: &mut Blocks<'_>, dimensions: usize) -> Attempt<Arc<Centres>> {
        let fits = (self.dimensions as usize == dimensions).ok_or(Malformed("dimensions"));
        blocks.check(&self.centres.file, self.centres.at, fits)?;
        self.centres.get(blocks, |bytes| {
            let (mut reader, cells) = (Reader(bytes), self.cells.blocks());
            let radii = (0..cells).map(|_| reader.array().map(f32::from_le_bytes));
            let radii = radii.collect::<Result<_, _>>()?;
            Ok(Centres { radii, codes: Codes::read(&mut reader, cells, self.dimensions)? })
        })
    }

    pub fn cell(&self, blocks: &mut Blocks<'_>, number: usize) -> Attempt<Arc<Cell>> {
        self.cells.get(blocks, number, |bytes, count| {
            let mut reader = Reader(bytes);
            let mut ordinals = unpack(&mut reader, count)?;
            close_gaps(&mut ordinals, self.documents)?;
            Ok(Cell { ordinals, codes: Codes::read(&mut reader, count, self.dimensions)? })
        })
    }

    pub fn original(&self, blocks: &mut Blocks<'_>, ordinal: u32) -> Attempt<Option<Vector>> {
        let (block, place) = self.originals.place_of_entry(blocks, ordinal)?;
        self.originals.read(blocks, block, |mut reader| {
            (0..place).try_for_each(|_| reader.sized().map(drop))?;
            self.next_original(&mut reader)
        })
    }

    pub(crate) fn next_original(
        &self,
        reader: &mut Reader<'_>,
    ) -> Result<Option<Vector>, Malformed> {
        let bytes = Some(reader.sized()?).filter(|bytes| !bytes.is_empty());
        bytes.map(|bytes| Vector::decode(bytes, self.dimensions)).transpose()
    }
}

impl Decoded for Centres {
    fn heap_bytes(&self) -> usize {
        self.codes.heap_bytes() + self.radii.heap_bytes()
    }
}

impl Decoded for Cell {
    fn heap_bytes(&self) -> usize {
        self.codes.heap_bytes() + self.ordinals.heap_bytes()
    }
}
