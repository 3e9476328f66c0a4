/* imgconv._core: the C API, call for call. Jobs and plans are capsules; _core.pyi has the signatures. */
#include "core/machine.h"
#include "describe.h"
#include "imgconv_tool.h"
#include "streams.h"

#include <string.h>

static const char JOB[] = "imgconv_job", PLAN[] = "imgconv_plan";

/* The library's messages name the command's options, so imgconv._messages rewords them. */
static PyObject *raise_error(const imgconv_error *error) {
    PyObject *type = error->status == IMGCONV_UNAVAILABLE                        ? PyExc_RuntimeError
                     : strstr(error->message, "out of memory") == error->message ? PyExc_MemoryError
                                                                                 : PyExc_ValueError;
    PyObject *messages = PyImport_ImportModule("imgconv._messages");
    PyObject *text =
        messages ? PyObject_CallMethod(messages, "reword", "N", PyUnicode_FromFormat("%s", error->message))
                 : NULL;
    if (text) {
        PyErr_SetObject(type, text);
    }
    Py_XDECREF(text);
    Py_XDECREF(messages);
    return NULL;
}

/* Notes come on any of the library's threads. They wait in a list until the caller can warn of them. */
static void keep_note(void *notes, const char *line) {
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *text = PyUnicode_FromFormat("%s", line);
    if (!text || PyList_Append(notes, text) != 0) {
        PyErr_WriteUnraisable(notes);
    }
    Py_XDECREF(text);
    PyGILState_Release(state);
}

/* A run that a Python thread has started. Only that thread can have Python handle signals. */
typedef struct {
    PyThreadState *thread;
    double next_check_ms;
    bool has_raised;
} Run;

static _Thread_local Run *own_run;

/* Taking the GIL can mean a wait, so it is done seldom, and never in a short run. */
static bool has_signal_raised(void) {
    enum { CHECK_EVERY_MS = 100 };
    Run *run = own_run;
    if (!run || run->has_raised || now_ms() < run->next_check_ms) {
        return run && run->has_raised;
    }
    if (run->next_check_ms > 0) {
        PyEval_RestoreThread(run->thread);
        run->has_raised = PyErr_CheckSignals() != 0;
        run->thread = PyEval_SaveThread();
    }
    run->next_check_ms = now_ms() + CHECK_EVERY_MS;
    return run->has_raised;
}

/* The capsule keeps `needed` alive, until its destructor runs. */
static PyObject *wrap(void *pointer, const char *name, PyCapsule_Destructor destroy, PyObject *needed) {
    PyObject *capsule = PyCapsule_New(pointer, name, destroy);
    if (capsule) {
        PyCapsule_SetContext(capsule, Py_NewRef(needed));
    }
    return capsule;
}

static void destroy_job(PyObject *capsule) {
    imgconv_free(PyCapsule_GetPointer(capsule, JOB));
    Py_DECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static void destroy_plan(PyObject *capsule) {
    imgconv_plan_free(PyCapsule_GetPointer(capsule, PLAN));
    Py_DECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static int to_job(PyObject *capsule, imgconv_job **job) {
    return (*job = PyCapsule_GetPointer(capsule, JOB)) != NULL;
}

static int to_plan(PyObject *capsule, imgconv_plan **plan) {
    return (*plan = PyCapsule_GetPointer(capsule, PLAN)) != NULL;
}

static int to_image(PyObject *tuple, imgconv_image *image) {
    int type = 0;
    *image = (imgconv_image){0};
    const int parsed = PyArg_ParseTuple(tuple, "iiiiipp", &image->height, &image->width, &image->channels,
                                        &type, &image->maxval, &image->has_alpha, &image->on_device);
    image->type = (imgconv_type)type;
    return parsed;
}

static int to_steps(PyObject *tuple, imgconv_steps *steps) {
    return PyArg_ParseTuple(tuple, "nnnn", &steps->image, &steps->row, &steps->pixel, &steps->channel);
}

static PyObject *new_job(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *notes;
    long long sample_bound;
    int white;
    if (!PyArg_ParseTuple(arguments, "OLi", &notes, &sample_bound, &white)) {
        return NULL;
    }
    imgconv_job *job = imgconv_new(keep_note, notes);
    PyObject *capsule = job ? wrap(job, JOB, destroy_job, notes) : PyErr_NoMemory();
    if (!capsule) {
        imgconv_free(job);
        return NULL;
    }
    *tool_options(job) =
        (ToolOptions){.should_stop = has_signal_raised, .sample_bound = sample_bound, .white = white};
    return capsule;
}

static PyObject *set(PyObject *module, PyObject *arguments) {
    (void)module;
    imgconv_job *job;
    const char *name, *value;
    imgconv_error error;
    if (!PyArg_ParseTuple(arguments, "O&sz", to_job, &job, &name, &value)) {
        return NULL;
    }
    return imgconv_set(job, name, value, &error) ? raise_error(&error) : Py_NewRef(Py_None);
}

static PyObject *set_kernel(PyObject *module, PyObject *arguments) {
    (void)module;
    imgconv_job *job;
    const char *weights;
    Py_ssize_t bytes;
    int axes, shape[4];
    imgconv_error error;
    if (!PyArg_ParseTuple(arguments, "O&y#i(iiii)", to_job, &job, &weights, &bytes, &axes, &shape[0],
                          &shape[1], &shape[2], &shape[3])) {
        return NULL;
    }
    return imgconv_set_kernel(job, (const double *)weights, axes, shape, &error) ? raise_error(&error)
                                                                                 : Py_NewRef(Py_None);
}

static PyObject *prepare(PyObject *module, PyObject *capsule) {
    (void)module;
    imgconv_job *job;
    int planes, rows, columns, dropped;
    imgconv_error error;
    if (!to_job(capsule, &job)) {
        return NULL;
    }
    if (imgconv_halo(job, &rows, &columns, &error) || imgconv_depth(job, &planes, &dropped, &error)) {
        return raise_error(&error);
    }
    const ToolSigns signs = tool_signs(job);
    return Py_BuildValue("(iii)iNN", planes, rows, columns, dropped, PyBool_FromLong(signs.of_any_filter),
                         PyBool_FromLong(signs.of_result));
}

static PyObject *result_shape(PyObject *module, PyObject *arguments) {
    (void)module;
    imgconv_job *job;
    imgconv_image in, out;
    imgconv_error error;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_job, &job, to_image, &in)) {
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    const imgconv_status status = imgconv_result_shape(job, &in, &out, &error);
    PyEval_RestoreThread(thread);
    return status ? raise_error(&error) : Py_BuildValue("iii", out.height, out.width, out.channels);
}

static PyObject *check_adjoint(PyObject *module, PyObject *arguments) {
    (void)module;
    imgconv_job *job;
    imgconv_image image;
    imgconv_error error;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_job, &job, to_image, &image)) {
        return NULL;
    }
    return tool_check_adjoint(job, &image, &error) ? Py_NewRef(Py_None) : raise_error(&error);
}

static PyObject *new_plan(PyObject *module, PyObject *arguments) {
    (void)module;
    imgconv_job *job;
    imgconv_image image;
    int count, is_adjoint;
    imgconv_steps in, out;
    imgconv_plan *plan;
    imgconv_error error;
    if (!PyArg_ParseTuple(arguments, "O&O&iO&O&p", to_job, &job, to_image, &image, &count, to_steps, &in,
                          to_steps, &out, &is_adjoint)) {
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    const imgconv_status status = (is_adjoint ? imgconv_plan_new_adjoint : imgconv_plan_new)(
        job, &image, count, &in, &out, &plan, &error);
    PyEval_RestoreThread(thread);
    PyObject *capsule =
        status ? raise_error(&error) : wrap(plan, PLAN, destroy_plan, PyTuple_GetItem(arguments, 0));
    if (!capsule) {
        imgconv_plan_free(plan);
    }
    return capsule;
}

static PyObject *run(PyObject *module, PyObject *arguments) {
    (void)module;
    imgconv_plan *plan;
    void *in, *out, *stream;
    Py_buffer sigmas = {0};
    imgconv_error error;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&|y*", to_plan, &plan, to_address, &in, to_address, &out,
                          to_address, &stream, &sigmas)) {
        return NULL;
    }
    Run *outer_run = own_run; /* a signal's handler may filter too */
    Run this_run = {.thread = PyEval_SaveThread()};
    own_run = &this_run;
    const int count = (int)(sigmas.len / (Py_ssize_t)sizeof(double));
    const imgconv_status status =
        sigmas.obj ? imgconv_plan_run_sigmas(plan, sigmas.buf, count, in, out, stream, &error)
                   : imgconv_plan_run(plan, in, out, stream, &error);
    own_run = outer_run;
    PyEval_RestoreThread(this_run.thread);
    PyBuffer_Release(&sigmas);
    return this_run.has_raised ? NULL : status ? raise_error(&error) : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {{"describe", describe_array, METH_O, NULL},
                                  {"new_job", new_job, METH_VARARGS, NULL},
                                  {"set", set, METH_VARARGS, NULL},
                                  {"set_kernel", set_kernel, METH_VARARGS, NULL},
                                  {"prepare", prepare, METH_O, NULL},
                                  {"result_shape", result_shape, METH_VARARGS, NULL},
                                  {"check_adjoint", check_adjoint, METH_VARARGS, NULL},
                                  {"new_plan", new_plan, METH_VARARGS, NULL},
                                  {"run", run, METH_VARARGS, NULL},
                                  {"order", order_streams, METH_VARARGS, NULL},
                                  {"record", record_event, METH_VARARGS, NULL},
                                  {"has_happened", has_happened, METH_VARARGS, NULL},
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "imgconv._core", .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "VERSION", IMGCONV_VERSION) != 0) {
        Py_CLEAR(module);
    }
    return module;
}
