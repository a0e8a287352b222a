//! `BloomFilter.add` as a bare C method, since PyO3's argument parsing and bookkeeping take as
//! long as adding a key does. Whatever could raise goes on to the ordinary method, `_add`.

use pyo3::ffi;
use pyo3::prelude::*;

use crate::filter::BloomFilter;

pub fn install(py: Python<'_>) -> PyResult<()> {
    let definition = Box::leak(Box::new(ffi::PyMethodDef {
        ml_name: c"add".as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunction: add },
        ml_flags: ffi::METH_O,
        ml_doc: c"add($self, key, /)\n--\n\n\
            Adds one key; a null is skipped. Past capacity it adds it and raises CapacityError."
            .as_ptr(),
    }));
    let class = py.get_type::<BloomFilter>();
    // SAFETY: the class is live, the definition is never freed, and the call gives a new reference.
    let method = unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyDescr_NewMethod(class.as_type_ptr(), definition))
    };
    class.setattr("add", method?)
}

unsafe extern "C" fn add(this: *mut ffi::PyObject, key: *mut ffi::PyObject) -> *mut ffi::PyObject {
    // SAFETY: Python calls a method with the GIL and with live arguments, and only after the
    // descriptor has checked the class of `this`. A method returns a new reference, or null.
    unsafe {
        let py = Python::assume_attached();
        let filter = Borrowed::from_ptr(py, this).cast_unchecked::<BloomFilter>();
        if filter.get().add_if_simple(&Borrowed::from_ptr(py, key)) {
            return py.None().into_ptr();
        }
        let name = pyo3::intern!(py, "_add").as_ptr();
        ffi::PyObject_CallMethodObjArgs(this, name, key, std::ptr::null_mut::<ffi::PyObject>())
    }
}
