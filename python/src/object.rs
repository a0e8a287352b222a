//! Python objects as keys.

use std::cell::Cell;

use bloomline::{Decimal, Digest, Encoder, KeyHasher, Scaled, Value};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{ffi, intern};

use crate::hasher::RowHasher;
use crate::scalar::{Scalar, Written};

/// Deeper than any real key, and shallow enough for a small stack.
const MAX_DEPTH: usize = 64;

#[inline(always)]
pub fn as_integer(object: &Bound<'_, PyAny>) -> Option<i64> {
    signed(object.cast_exact().ok()?)
}

/// The digest of a plain `int` or `str`. For anything else, ask [`digest`].
#[inline(always)]
pub fn common_digest(object: &Bound<'_, PyAny>, hasher: &KeyHasher) -> Option<Digest> {
    match object.cast_exact::<PyString>() {
        Ok(text) => Some(hasher.digest(text.to_str().ok()?)),
        Err(_) => Some(hasher.digest(as_integer(object)?)),
    }
}

/// The digest of `object`, or `None` if it is a null.
pub fn digest(object: &Bound<'_, PyAny>, hasher: &RowHasher<'_>) -> PyResult<Option<Digest>> {
    let mut digest = None;
    visit(object, 0, &mut |scalar| digest = scalar.digest(hasher))?;
    Ok(digest)
}

/// Calls `take` with the text of `object`, or with `None` if it is a null.
pub fn with_text(object: &Bound<'_, PyAny>, mut take: impl FnMut(Option<&[u8]>)) -> PyResult<()> {
    let mut has_text = true;
    visit(object, 0, &mut |scalar| match scalar {
        Scalar::Null => take(None),
        Scalar::Float(value) if value.is_nan() => take(None),
        Scalar::Text(text) => take(Some(text.as_bytes())),
        Scalar::Bytes(bytes) => take(Some(bytes)),
        Scalar::Signed(value) => take(Some(value.to_string().as_bytes())),
        Scalar::Unsigned(value) => take(Some(value.to_string().as_bytes())),
        _ => has_text = false,
    })?;
    match has_text {
        true => Ok(()),
        false => Err(PyTypeError::new_err(format!(
            "expected a string, not {}",
            object.get_type().name()?
        ))),
    }
}

/// Unlike `extract`, this makes no exception for the half of all 64-bit hashes that do not fit.
#[inline(always)]
fn signed(integer: &Bound<'_, PyInt>) -> Option<i64> {
    let mut overflow = 0;
    // SAFETY: the pointer is a live `int`, for which the call cannot raise.
    let value = unsafe { ffi::PyLong_AsLongLongAndOverflow(integer.as_ptr(), &mut overflow) };
    (overflow == 0).then_some(value)
}

/// Calls `take` with what `object` is. After an error, what `take` was given means nothing.
fn visit(object: &Bound<'_, PyAny>, depth: usize, take: &mut dyn FnMut(Scalar)) -> PyResult<()> {
    let py = object.py();
    if depth > MAX_DEPTH {
        return Err(PyValueError::new_err("the key is nested too deeply, or contains itself"));
    }
    if object.is_none() {
        take(Scalar::Null);
    } else if let Ok(boolean) = object.cast_exact::<PyBool>() {
        take(Scalar::Boolean(boolean.is_true()));
    } else if let Ok(integer) = object.cast::<PyInt>() {
        if let Some(value) = signed(integer) {
            take(Scalar::Signed(value));
        } else if let Ok(value) = integer.extract() {
            take(Scalar::Unsigned(value));
        } else {
            // Not `str(object)`, which a subclass may have changed.
            let text = py.get_type::<PyInt>().call_method1(intern!(py, "__repr__"), (integer,))?;
            let digits = text.cast::<PyString>()?.to_str()?.as_bytes();
            take(Scalar::Big(Decimal::parse(digits).expect("an int prints as digits")));
        }
    } else if let Ok(text) = object.cast::<PyString>() {
        take(Scalar::Text(text.to_str()?));
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        take(Scalar::Bytes(bytes.as_bytes()));
    } else if object.is_instance_of::<PyTuple>()
        || object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyDict>()
    {
        let failure = Cell::new(None);
        take(Scalar::Nested(&Written(|encoder: &mut Encoder| {
            failure.set(encode_container(object, depth + 1, encoder).err());
        })));
        return failure.take().map_or(Ok(()), Err);
    } else if let Ok(float) = object.cast::<PyFloat>() {
        take(Scalar::Float(float.value()));
    } else {
        static PLAIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let (value, form): (Bound<'_, PyAny>, Bound<'_, PyString>) =
            PLAIN.import(py, "bloomline._values", "plain")?.call1((object,))?.extract()?;
        match form.to_str()? {
            "instant" => take(Scalar::Instant(value.extract()?)),
            "decimal" => take(Scalar::Scaled(
                Scaled::parse(value.extract::<&str>()?.as_bytes()).ok_or_else(|| {
                    PyValueError::new_err(format!("the decimal {value} is no key"))
                })?,
            )),
            _ => return visit(&value, depth + 1, take),
        }
    }
    Ok(())
}

fn encode_container(
    container: &Bound<'_, PyAny>,
    depth: usize,
    encoder: &mut Encoder,
) -> PyResult<()> {
    let encode = |item: &Bound<'_, PyAny>, encoder: &mut Encoder| {
        visit(item, depth, &mut |scalar| scalar.encode(encoder))
    };
    match container.cast::<PyDict>() {
        Ok(dict) => encoder.map(|encoder| {
            dict.iter().try_for_each(|(name, value)| {
                encode(&name, encoder)?;
                encode(&value, encoder)
            })
        }),
        Err(_) => encoder
            .sequence(|encoder| container.try_iter()?.try_for_each(|item| encode(&item?, encoder))),
    }
}
