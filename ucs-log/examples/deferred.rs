//! Logs under a lock, first without a subscriber and then with one.

use std::sync::Mutex;

fn take_credit(credits: &Mutex<u32>) {
    let mut credits = credits.lock().unwrap();
    *credits -= 1;
    // A subscriber that took this lock would deadlock if it ran here.
    ucs_log::warn!("{credits} credits are left");
    drop(credits);
    ucs_log::deliver();
}

fn main() {
    let credits = Mutex::new(2);
    take_credit(&credits);
    tracing_subscriber::fmt().init();
    take_credit(&credits);
}
