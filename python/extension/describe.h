/* Finding the samples of an array, through the buffer protocol or DLPack. */
#pragma once

#include <Python.h>

/* Returns (address, is_writable, (device, type, shape, strides, is_native), exported). The device is -1 for
 * the host, the type is named as in NumPy, and strides are in bytes. Native samples are aligned and in the
 * machine's byte order. The address holds for as long as `exported` lives. */
PyObject *describe_array(PyObject *module, PyObject *exported);

/* A converter for PyArg_ParseTuple's "O&": an address or a stream that Python holds as a number. */
static inline int to_address(PyObject *number, void **address) {
    return (*address = PyLong_AsVoidPtr(number)) || !PyErr_Occurred();
}
