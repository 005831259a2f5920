//! The real binary, used as a person or a program uses it.

mod cases;
mod commands;
mod damage;
mod harness;
mod push;
mod refusals;
mod serve;
mod transfer;
