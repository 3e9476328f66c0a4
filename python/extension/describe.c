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

static bool is_aligned(const Py_buffer *view) {
    uintptr_t bits = (uintptr_t)view->buf;
    for (int i = 0; i < view->ndim; i++) {
        bits |= (uintptr_t)view->strides[i];
    }
    return (bits & (uintptr_t)(view->itemsize - 1)) == 0;
}

/* In DLPack's order. BITS stands for all that is not a number. */
enum { INT, UINT, FLOAT, BITS, BFLOAT, COMPLEX, BOOL, FAMILIES };

/* Each name is made once, since making and hashing it would show in the time of a call on a GPU. */
static PyObject *type_name(int family, Py_ssize_t size) {
    enum { LARGEST = 16 };
    static const char *const formats[] = {"int%zd",    "uint%zd",    "float%zd", "bits%zd",
                                          "bfloat%zd", "complex%zd", "bool"};
    static PyObject *names[FAMILIES][LARGEST + 1];
    if (size > LARGEST) {
        return PyUnicode_FromFormat(formats[family], 8 * size);
    }
    PyObject **name = &names[family][size];
    return Py_XNewRef(*name ? *name : (*name = PyUnicode_FromFormat(formats[family], 8 * size)));
}

static PyObject *describe(const Py_buffer *view, int device, int family, bool is_swapped) {
    return Py_BuildValue("NN(iNNNN)O", PyLong_FromVoidPtr(view->buf), PyBool_FromLong(!view->readonly),
                         device, type_name(family, view->itemsize), tuple_of(view->shape, view->ndim),
                         tuple_of(view->strides, view->ndim),
                         PyBool_FromLong(!is_swapped && is_aligned(view)), view->obj);
}

static PyObject *describe_tensor(PyObject *capsule, const Tensor *tensor, bool is_read_only) {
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
    const bool is_known = tensor->type_code < FAMILIES && tensor->type_lanes == 1;
    const Py_buffer view = {.buf = tensor->data ? tensor->data + tensor->offset : NULL,
                            .obj = capsule,
                            .readonly = is_read_only,
                            .itemsize = tensor->type_bits / 8,
                            .ndim = tensor->axes,
                            .shape = shape,
                            .strides = strides};
    return describe(&view, on_gpu ? tensor->device : HOST, is_known ? tensor->type_code : BITS, false);
}

static PyObject *describe_buffer(const Py_buffer *view) {
    const char *format = view->format ? view->format : "B";
    const char *code = format + strspn(format, "@=<>!^");
    const int family = strlen(code) != 1         ? BITS
                       : strchr("BHILQN", *code) ? UINT
                       : strchr("bhilqn", *code) ? INT
                       : strchr("efdg", *code)   ? FLOAT
                       : *code == '?'            ? BOOL
                                                 : BITS;
    return describe(view, HOST, family, strpbrk(format, PY_LITTLE_ENDIAN ? ">!" : "<") != NULL);
}

/* A capsule is only borrowed, so its own destructor lets go of the tensor. */
PyObject *describe_array(PyObject *module, PyObject *exported) {
    (void)module;
    if (PyCapsule_IsValid(exported, "dltensor")) {
        return describe_tensor(exported, PyCapsule_GetPointer(exported, "dltensor"), false);
    }
    if (PyCapsule_IsValid(exported, "dltensor_versioned")) {
        const VersionedTensor *versioned = PyCapsule_GetPointer(exported, "dltensor_versioned");
        return versioned->major == 1
                   ? describe_tensor(exported, &versioned->tensor, versioned->flags & DLPACK_READ_ONLY)
                   : PyErr_Format(PyExc_BufferError, "DLPack %u is not known", versioned->major);
    }
    Py_buffer view;
    if (PyObject_GetBuffer(exported, &view, PyBUF_RECORDS_RO) != 0) {
        return NULL;
    }
    PyObject *description = describe_buffer(&view);
    PyBuffer_Release(&view);
    return description;
}
