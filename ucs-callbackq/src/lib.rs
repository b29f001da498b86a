//! Progress callbacks and one-shots that may add or remove themselves.
