//! The real binary, used as a person or a program uses it.

mod access;
mod cases;
mod cluster;
mod commands;
mod crashes;
mod damage;
mod erasure;
mod full_disk;
mod harness;
mod history;
mod maintenance;
mod matching;
mod members;
mod push;
mod refusals;
mod roles;
mod serve;
mod stored;
mod takeover;
mod telemetry;
mod tls;
mod transfer;
mod vectors;
