//! The rendezvous protocol: large messages move once their receive is known.
