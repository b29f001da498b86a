//! Worker addresses, lane choice and the endpoint state machine.
