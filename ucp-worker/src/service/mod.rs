//! What async services are built from: deadlines, streams of active messages, calls, and dialling by name.

mod alarm;
mod calls;
mod dial;
mod messages;
mod serving;
mod timeout;

pub(crate) use self::alarm::before;
pub(crate) use self::calls::Awaited;
pub use self::calls::MAX_ANSWER;
pub use self::dial::Dial;
pub use self::messages::Messages;
pub use self::serving::{Call, Calls};
