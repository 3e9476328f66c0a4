#include "streams.h"

#include "core/dynlib.h"
#include "core/memory.h"
#include "describe.h"

/* The driver's binary interface. Its functions return 0 or an error. */
enum { MOST_DEVICES = 64, CAPTURING = 1, RELAXED_CAPTURE = 2, EVENT_WITHOUT_TIMING = 2, NOT_READY = 600 };

static struct {
    int (*get_device)(int *device, int index);
    int (*retain_context)(void **context, int device);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*exchange_capture_mode)(int *mode);
    int (*is_capturing)(void *stream, int *status);
    int (*create_event)(void **event, unsigned flags);
    int (*record_event)(void *event, void *stream);
    int (*query_event)(void *event);
    int (*wait_for_event)(void *event);
    int (*destroy_event)(void *event);
    int (*make_stream_wait)(void *stream, void *event, unsigned flags);
} driver;

static const Symbol symbols[] = {{"cuDeviceGet", &driver.get_device},
                                 {"cuDevicePrimaryCtxRetain", &driver.retain_context},
                                 {"cuCtxPushCurrent_v2", &driver.push_context},
                                 {"cuCtxPopCurrent_v2", &driver.pop_context},
                                 {"cuThreadExchangeStreamCaptureMode", &driver.exchange_capture_mode},
                                 {"cuStreamIsCapturing", &driver.is_capturing},
                                 {"cuEventCreate", &driver.create_event},
                                 {"cuEventRecord", &driver.record_event},
                                 {"cuEventQuery", &driver.query_event},
                                 {"cuEventSynchronize", &driver.wait_for_event},
                                 {"cuEventDestroy_v2", &driver.destroy_event},
                                 {"cuStreamWaitEvent", &driver.make_stream_wait}};

static const char EVENT[] = "imgconv_event";

static bool succeeded(int status) {
    if (status) {
        PyErr_Format(PyExc_RuntimeError, "the GPU failed with CUDA error %d while ordering streams", status);
    }
    return status == 0;
}

/* Makes the device's primary context current. The relaxed mode keeps a wait from ruining a graph that another
 * thread is capturing. The GIL guards what is loaded here. */
static bool enter(int index, int *mode) {
    static void *contexts[MOST_DEVICES];
    Error error;
    int device;
    if (index < 0 || index >= MOST_DEVICES) {
        PyErr_Format(PyExc_ValueError, "there is no GPU %d", index);
        return false;
    }
    if (!driver.make_stream_wait && !dynlib_load("libcuda.so.1", symbols, COUNT_OF(symbols), &error)) {
        PyErr_SetString(PyExc_RuntimeError, error.message);
        return false;
    }
    *mode = RELAXED_CAPTURE;
    return (contexts[index] || (succeeded(driver.get_device(&device, index)) &&
                                succeeded(driver.retain_context(&contexts[index], device)))) &&
           succeeded(driver.push_context(contexts[index])) && succeeded(driver.exchange_capture_mode(mode));
}

static bool leave(int mode, int status) {
    void *context;
    driver.exchange_capture_mode(&mode);
    driver.pop_context(&context);
    return succeeded(status);
}

/* Returns 0 outside a capture. While a blocking stream is captured, the default stream gives an error code.
 */
static int capture_status(void *stream) {
    int status = 0;
    const int error = driver.is_capturing(stream, &status);
    return error ? error : status;
}

static int record(void *stream, void **event) {
    const int status = driver.create_event(event, EVENT_WITHOUT_TIMING);
    return status ? status : driver.record_event(*event, stream);
}

PyObject *order_streams(PyObject *module, PyObject *arguments) {
    (void)module;
    int device, mode, status = 0;
    void *earlier, *later, *event = NULL;
    if (!PyArg_ParseTuple(arguments, "iO&O&", &device, to_address, &earlier, to_address, &later) ||
        !enter(device, &mode)) {
        return NULL;
    }
    const int of_earlier = capture_status(earlier), of_later = capture_status(later);
    if (earlier != later && of_earlier == of_later) {
        status = record(earlier, &event);
        status = status ? status : driver.make_stream_wait(later, event, 0);
    }
    if (event) {
        driver.destroy_event(event);
    }
    return leave(mode, status) ? PyBool_FromLong(of_earlier != CAPTURING || of_later == CAPTURING) : NULL;
}

static void destroy_event(PyObject *capsule) {
    driver.destroy_event(PyCapsule_GetPointer(capsule, EVENT));
}

PyObject *record_event(PyObject *module, PyObject *arguments) {
    (void)module;
    int device, mode;
    void *stream, *event = NULL;
    if (!PyArg_ParseTuple(arguments, "iO&", &device, to_address, &stream) || !enter(device, &mode)) {
        return NULL;
    }
    const bool recorded = leave(mode, capture_status(stream) ? 0 : record(stream, &event));
    PyObject *result = !recorded ? NULL
                       : event   ? PyCapsule_New(event, EVENT, destroy_event)
                                 : Py_NewRef(Py_None);
    if (event && !result) {
        driver.destroy_event(event);
    }
    return result;
}

PyObject *has_happened(PyObject *module, PyObject *arguments) {
    (void)module;
    int device, waits, mode;
    PyObject *capsule;
    void *event;
    if (!PyArg_ParseTuple(arguments, "iOp", &device, &capsule, &waits) ||
        !(event = PyCapsule_GetPointer(capsule, EVENT)) || !enter(device, &mode)) {
        return NULL;
    }
    PyThreadState *thread = waits ? PyEval_SaveThread() : NULL;
    const int status = waits ? driver.wait_for_event(event) : driver.query_event(event);
    if (thread) {
        PyEval_RestoreThread(thread);
    }
    return leave(mode, status == NOT_READY ? 0 : status) ? PyBool_FromLong(status == 0) : NULL;
}
