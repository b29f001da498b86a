//! Why a context could not be made.

use std::path::PathBuf;
use std::{fmt, io};

use super::Origin;
use crate::Error;

/// Why settings could not be read, or a context could not be made.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// A setting has a value that cannot be used.
    #[error("{name}={value:?} ({origin}): {problem}")]
    #[non_exhaustive]
    Setting {
        /// The setting's variable.
        name: &'static str,
        /// Its value.
        value: String,
        /// Where that came from.
        origin: Origin,
        /// What is wrong, and what would be right.
        problem: String,
    },
    /// The program has set a variable that neither this library nor C UCX has.
    #[error("{problem}")]
    #[non_exhaustive]
    Name {
        /// The name.
        name: String,
        /// That name, the nearest one and the choices.
        problem: String,
    },
    /// The file that the program has named exists, and cannot be read.
    #[error("the settings in {} cannot be read: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// The settings contradict each other, or the system refused something.
    #[error(transparent)]
    Start(#[from] Error),
}

/// The same text as `Display`: this is what `main` prints when it returns an error.
impl fmt::Debug for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SetupError({self})")
    }
}

impl From<SetupError> for io::Error {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Start(error) => error.into(),
            SetupError::File { ref cause, .. } => Self::new(cause.kind(), error),
            setting => Self::new(io::ErrorKind::InvalidInput, setting),
        }
    }
}
