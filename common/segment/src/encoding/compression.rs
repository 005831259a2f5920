//! Compresses blocks in order, each to its plain length and a zstd frame. A large merge has another
//! thread do it, while its own reads and copies.

use std::{
    io,
    sync::mpsc::{Receiver, Sender, channel},
    thread,
};

use ysearch_model::wire::Writer;
use zstd::bulk::Compressor;

/// The other thread gets this much at a time, and may be so many lots behind.
const LOT_BYTES: usize = 256 << 10;
const LOTS_UNDER_WAY: usize = 8;

#[derive(Default)]
pub struct Block {
    pub bytes: Vec<u8>,
    pub rows: u32,
}

pub enum Compression {
    Here(Compressor<'static>),
    Beside(Helper),
}

pub struct Helper {
    lot: Vec<Block>,
    lot_bytes: usize,
    under_way: usize,
    plain: Sender<Vec<Block>>,
    compressed: Receiver<io::Result<Vec<Block>>>,
}

impl Compression {
    pub fn new(mut compressor: Compressor<'static>, is_parallel: bool) -> io::Result<Self> {
        if !is_parallel {
            return Ok(Self::Here(compressor));
        }
        let ((plain, lots), (done, compressed)) = (channel::<Vec<Block>>(), channel());
        thread::Builder::new().spawn(move || {
            lots.iter().try_for_each(|lot| {
                done.send(lot.iter().map(|it| compress(&mut compressor, it)).collect())
            })
        })?;
        Ok(Self::Beside(Helper { lot: Vec::new(), lot_bytes: 0, under_way: 0, plain, compressed }))
    }

    /// Empties the block, and gives those that are ready: after the last, all that were left.
    pub fn push(&mut self, block: &mut Block, is_last: bool) -> io::Result<Vec<Block>> {
        let ready = match self {
            Self::Here(_) if block.rows == 0 => Vec::new(),
            Self::Here(compressor) => vec![compress(compressor, block)?],
            Self::Beside(helper) => helper.push(block, is_last)?,
        };
        block.bytes.clear();
        block.rows = 0;
        Ok(ready)
    }
}

impl Helper {
    fn push(&mut self, Block { bytes, rows }: &Block, is_last: bool) -> io::Result<Vec<Block>> {
        self.lot.extend((*rows > 0).then(|| Block { bytes: bytes.clone(), rows: *rows }));
        self.lot_bytes += bytes.len();
        let mut ready = Vec::new();
        if self.lot_bytes >= LOT_BYTES || is_last {
            self.plain.send(std::mem::take(&mut self.lot)).map_err(io::Error::other)?;
            (self.lot_bytes, self.under_way) = (0, self.under_way + 1);
        }
        while self.under_way > if is_last { 0 } else { LOTS_UNDER_WAY } {
            ready.extend(self.compressed.recv().map_err(io::Error::other)??);
            self.under_way -= 1;
        }
        Ok(ready)
    }
}

fn compress(compressor: &mut Compressor<'_>, plain: &Block) -> io::Result<Block> {
    let frame = compressor.compress(&plain.bytes)?;
    let mut bytes = Vec::with_capacity(frame.len() + 4);
    bytes.varint(plain.bytes.len() as u64);
    bytes.extend_from_slice(&frame);
    Ok(Block { bytes, rows: plain.rows })
}
