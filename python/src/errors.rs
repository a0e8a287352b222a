//! The engine's errors as Python exceptions.

use bloomline::Error;
use pyo3::exceptions::{PyException, PyMemoryError, PyOSError, PyTypeError, PyValueError};
use pyo3::{PyErr, create_exception};

create_exception!(bloomline, BloomlineError, PyException, "The base of Bloomline's exceptions.");
create_exception!(
    bloomline,
    CapacityError,
    BloomlineError,
    "A filter holds too many keys to keep its rate. It still finds every one of them."
);
create_exception!(
    bloomline,
    DamagedError,
    BloomlineError,
    "Stored bytes are damaged, of another type, or from a newer release."
);
create_exception!(
    bloomline,
    MismatchError,
    BloomlineError,
    "Two filters, or a state and its settings, differ; or a file changed since it was loaded."
);
create_exception!(bloomline, LockedError, BloomlineError, "Another writer holds a state file.");

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::InvalidParameter(_) => PyValueError::new_err(message),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        Error::OverCapacity { .. } => {
            CapacityError::new_err(message + "; no key is lost, but build a larger one")
        }
        Error::WrongKind { .. } => PyTypeError::new_err(
            message + "; convert the keys first (123, \"123\" and 123.0 are three kinds)",
        ),
        Error::WrongShape { held, given, .. } if held.check_numbers_like(&given).is_err() => {
            PyTypeError::new_err(
                message + "; if pandas made floats of integers to hold NaN, use its Int64 dtype",
            )
        }
        Error::WrongShape { .. } => PyTypeError::new_err(message),
        Error::Mismatch(_) => MismatchError::new_err(message),
        Error::Damaged { .. } => DamagedError::new_err(message),
        Error::Locked { .. } => LockedError::new_err(message),
        // Given a number, Python picks the subclass, such as FileNotFoundError.
        Error::Io { origin, source } => match source.raw_os_error() {
            Some(number) => PyOSError::new_err((number, source.to_string(), origin)),
            None => PyOSError::new_err(message),
        },
        _ => BloomlineError::new_err(message),
    }
}
