/* Ordering work between CUDA streams. Every library's streams are the driver's, so this asks the driver. */
#pragma once

#include <Python.h>

/* order(device, earlier, later) makes one stream wait for the work that is now queued on another. It does
 * nothing if only one of them is being captured, and returns False if that is the earlier one. */
PyObject *order_streams(PyObject *module, PyObject *arguments);

/* record(device, stream) returns an event that follows the work now queued, or None during a capture. */
PyObject *record_event(PyObject *module, PyObject *arguments);

/* has_happened(device, event, waits) says whether that work is done, after waiting for it if asked to. */
PyObject *has_happened(PyObject *module, PyObject *arguments);
