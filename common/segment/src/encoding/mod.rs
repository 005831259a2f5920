//! Encodings that several families share.

pub mod compression;
pub mod dictionary;
pub mod packed;
pub mod sorted_strings;
