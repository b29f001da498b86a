//! The wireup with no transport: the tests play the worker.

mod clients;
mod failover;
mod matrix;
mod pairing;
mod worker;
