//! Tag matching with MPI's ordering rules, and the eager protocol.
