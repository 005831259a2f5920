//! The read path as a whole: real coordinators and workers over what a real builder published.

mod cold;
mod details;
mod freshness;
mod http;
mod lifetimes;
mod load;
mod same_everywhere;
mod spy;
mod streams;
mod world;
