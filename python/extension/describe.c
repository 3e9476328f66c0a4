#include "describe.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { HOST = -1, MOST_AXES = 64 };

/* DLPack's binary interface. */
enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_PINNED = 3, DLPACK_MANAGED = 13, DLPACK_READ_ONLY = 1 };

typedef struct {
    char *data;
    int32_t device_type, device, axes;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape, *strides; /* in samples; no strides mean C order */
    uint64_t offset;
} Tensor;

typedef struct {
    uint32_t major, minor;
    void *owner, *deleter;
    uint64_t flags;
    Tensor tensor;
} VersionedTensor;

static PyObject *tuple_of(const Py_ssize_t *numbers, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromSsize_t(numbers[i]);
        if (!number || PyTuple_SetItem(tuple, i, number) != 0) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

/* Takes over `type`. */
static PyObject *describe(const Py_buffer *view, int device, PyObject *type) {
    return Py_BuildValue("NN(iNNN)", PyLong_FromVoidPtr(view->buf), PyBool_FromLong(!view->readonly), device,
                         type, tuple_of(view->shape, view->ndim), tuple_of(view->strides, view->ndim));
}

static PyObject *describe_tensor(const Tensor *tensor, bool is_read_only) {
    static const char *const families[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
    const bool on_gpu = tensor->device_type == DLPACK_CUDA || tensor->device_type == DLPACK_MANAGED;
    if (!on_gpu && tensor->device_type != DLPACK_CPU && tensor->device_type != DLPACK_PINNED) {
        return PyErr_Format(PyExc_ValueError, "the array is neither in host memory nor on a CUDA device");
    }
    if (tensor->axes > MOST_AXES) {
        return PyErr_Format(PyExc_ValueError, "the array has %d axes", tensor->axes);
    }
    Py_ssize_t shape[MOST_AXES], strides[MOST_AXES], packed = 1;
    for (int i = tensor->axes - 1; i >= 0; packed *= shape[i--]) {
        shape[i] = tensor->shape[i];
        strides[i] = (tensor->strides ? tensor->strides[i] : packed) * (tensor->type_bits / 8);
    }
    const bool is_known = tensor->type_code < sizeof families / sizeof *families && tensor->type_lanes == 1;
    const Py_buffer view = {.buf = tensor->data ? tensor->data + tensor->offset : NULL,
                            .readonly = is_read_only,
                            .ndim = tensor->axes,
                            .shape = shape,
                            .strides = strides};
    return describe(
        &view, on_gpu ? tensor->device : HOST,
        PyUnicode_FromFormat("%s%d", is_known ? families[tensor->type_code] : "bits", tensor->type_bits));
}

static PyObject *name_format(const Py_buffer *view) {
    const char *format = view->format ? view->format : "B";
    const char *code = format + strspn(format, PY_LITTLE_ENDIAN ? "@=<" : "@=>!");
    const char *family = strlen(code) != 1         ? NULL
                         : strchr("BHILQN", *code) ? "uint"
                         : strchr("bhilqn", *code) ? "int"
                         : strchr("efd", *code)    ? "float"
                         : *code == '?'            ? "bool"
                                                   : NULL;
    return family ? PyUnicode_FromFormat("%s%zd", family, 8 * view->itemsize)
                  : PyUnicode_FromFormat("'%s'", format);
}

/* A capsule is only borrowed, so its own destructor lets go of the tensor. */
PyObject *describe_array(PyObject *module, PyObject *exported) {
    (void)module;
    if (PyCapsule_IsValid(exported, "dltensor")) {
        return describe_tensor(PyCapsule_GetPointer(exported, "dltensor"), false);
    }
    if (PyCapsule_IsValid(exported, "dltensor_versioned")) {
        const VersionedTensor *versioned = PyCapsule_GetPointer(exported, "dltensor_versioned");
        return versioned->major == 1
                   ? describe_tensor(&versioned->tensor, versioned->flags & DLPACK_READ_ONLY)
                   : PyErr_Format(PyExc_BufferError, "DLPack %u is not known", versioned->major);
    }
    Py_buffer view;
    if (PyObject_GetBuffer(exported, &view, PyBUF_RECORDS_RO) != 0) {
        return NULL;
    }
    PyObject *description = describe(&view, HOST, name_format(&view));
    PyBuffer_Release(&view);
    return description;
}
