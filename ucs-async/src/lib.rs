//! An injectable clock, timers, fd events and a helper thread for polled engines.
