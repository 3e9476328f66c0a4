#include "pipeline/job.h"

#include <stdlib.h>
#include <string.h>

int job_threads(const Job *job) {
    return MAX(job->threads / job->files_at_once, 1);
}

size_t job_memory(const Job *job) {
    return job->max_memory / (size_t)job->files_at_once;
}

BackendOptions job_backend(const Job *job) {
    BackendOptions backend = job->backend;
    backend.memory = job_memory(job);
    return backend;
}

Reach job_reach(const Job *job) {
    Reach reach = {0};
    for (int i = 0; i < job->filter_count; i++) {
        const Window window = filter_depth_window(&job->filters[i]);
        const int span = (window.height - 1) * window.dilation;
        reach.halo += MAX(window.top, span - window.top);
        reach.skipped += window.border == BORDER_VALID ? window.top : 0;
        reach.dropped += window.border == BORDER_VALID ? span : 0;
        const Modifiers *modifiers = &job->filters[i].modifiers;
        reach.is_named |=
            span > 0 || modifiers->has_sigma_z || modifiers->has_radius_z || job->filters[i].kernel.depth > 0;
        reach.wraps |= window.border == BORDER_WRAP;
    }
    return reach;
}

bool job_is_deep(const Job *job) {
    return job_reach(job).halo > 0;
}

bool job_layout_has_depth(const Job *job) {
    return strchr(job->layout, 'd') != NULL;
}

void job_remark_on_plan(const Job *job, const Plan *plan, const Notes *notes) {
    if (job->has_no_data && !plan->is_marked) {
        note(notes, "no %s sample can be %.17g, so with that --nodata nothing is missing",
             sample_type_name(plan->in.type), job->no_data);
    } else if (job->fills && !plan->is_marked) {
        note(notes, "the input declares no value as missing, so --fill does nothing; name one with --nodata");
    }
}

void job_progress(const Job *job, const char *unit, int64_t done, int64_t total) {
    if (unit && job->tool.on_progress) {
        job->tool.on_progress(unit, (size_t)done, (size_t)total);
    }
}

Runner job_runner(Job *job, Programs *programs) {
    return (Runner){.programs = programs,
                    .no_fallback = job->no_fallback,
                    .is_untimed = job->tool.is_untimed,
                    .threads = job_threads(job),
                    .runs = job->repeat + 1,
                    .notes = &job->notes,
                    .history = &job->gpu_history};
}

Workspace *job_take_workspace(Job *job, Error *error) {
    pthread_mutex_lock(&job->lock);
    Workspace *workspace = job->idle_workspaces;
    if (workspace) {
        job->idle_workspaces = workspace->next;
    }
    pthread_mutex_unlock(&job->lock);
    return workspace ? workspace : allocate_zeroed(1, sizeof *workspace, error);
}

void job_return_workspace(Job *job, Workspace *workspace) {
    pthread_mutex_lock(&job->lock);
    workspace->next = job->idle_workspaces;
    job->idle_workspaces = workspace;
    pthread_mutex_unlock(&job->lock);
}

void job_free_workspaces(Job *job) {
    for (Workspace *workspace; (workspace = job->idle_workspaces);) {
        job->idle_workspaces = workspace->next;
        workspace_free(workspace);
        free(workspace);
    }
}
