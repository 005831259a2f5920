//! Reading and writing the integers and byte strings that stored formats are made of.

use integer_encoding::VarInt;

/// Bytes that do not follow their format. The text says which part gave way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed {0}")]
pub struct Malformed(pub &'static str);

/// Appends to a buffer what [`Reader`] reads back.
pub trait Writer {
    fn varint(&mut self, value: u64);
    /// Bytes behind their length.
    fn sized(&mut self, bytes: &[u8]);
    /// Only what `bytes` does not share with the start of `previous`.
    fn front_coded(&mut self, previous: &[u8], bytes: &[u8]);
}

impl Writer for Vec<u8> {
    #[inline]
    fn varint(&mut self, value: u64) {
        if value < 0x80 {
            return self.push(value as u8);
        }
        let mut encoded = [0; 10];
        let length = value.encode_var(&mut encoded);
        self.extend(encoded.into_iter().take(length));
    }

    fn sized(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    fn front_coded(&mut self, previous: &[u8], bytes: &[u8]) {
        let shared = shared_prefix(previous, bytes);
        self.varint(shared as u64);
        self.sized(&bytes[shared..]);
    }
}

/// How many leading bytes two strings have in common.
#[inline]
pub fn shared_prefix(left: &[u8], right: &[u8]) -> usize {
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

/// Consumes a byte string from the front, and fails where it ends too soon.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed("length"))
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Malformed("length"))?;
        self.0 = rest;
        Ok(*array)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    pub fn varint<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        let (value, length) = match self.0 {
            [small @ ..0x80, ..] => (u64::from(*small), 1),
            bytes => u64::decode_var(bytes).ok_or(Malformed("integer"))?,
        };
        self.0 = &self.0[length..];
        T::try_from(value).map_err(|_| Malformed("integer"))
    }

    #[inline]
    pub fn sized(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.varint()?;
        self.take(length)
    }

    /// Turns the previous string into the next.
    pub fn front_coded(&mut self, string: &mut Vec<u8>) -> Result<(), Malformed> {
        string.truncate(self.varint()?);
        string.extend_from_slice(self.sized()?);
        Ok(())
    }
}
