//! Tagged messages from end to end, between workers in one process.

#[path = "../common/mod.rs"]
mod common;

mod pair;
mod pairing;
mod rogue;
mod watched;

mod active;
mod addresses;
mod blocks;
mod cancel;
mod closing;
mod datatypes;
mod deadlines;
mod diagnostics;
mod dropping;
mod flow;
mod flushing;
mod forgery;
mod fuzzing;
mod giving_back;
mod growth;
mod hostile;
mod layouts;
mod model;
mod ordering;
mod pipelines;
mod probing;
mod raw;
mod remapping;
mod replay;
mod sizes;
mod streams;
mod teardown;
mod thresholds;
mod truncation;
mod typed;
mod windows;
