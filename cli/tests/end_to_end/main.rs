//! The real binary, used as a person or a program uses it.

mod cases;
mod cluster;
mod commands;
mod damage;
mod harness;
mod push;
mod refusals;
mod roles;
mod serve;
mod transfer;
