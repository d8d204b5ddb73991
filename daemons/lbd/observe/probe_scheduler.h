/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Starts periodic jobs that each hold a socket: spread over their interval, a bounded number at
 * once, and the rest in the order in which they fell due. A job never overlaps itself.
 * Everything runs on the thread of the event base.
 */
#pragma once

#include <stdint.h>

struct event;
struct event_base;
struct probe_scheduler;
struct probe_job;

/* Begins one run, which lasts until probe_job_done(). May call that, and may free any job. */
typedef void probe_scheduler_start_fn(void *arg);

/* Returns NULL without memory. Free the jobs before the pacer. */
struct probe_scheduler *probe_scheduler_new(struct event_base *base, unsigned int max_running);
void probe_scheduler_free(struct probe_scheduler *pacer);

/* The first run falls due within one interval. Returns NULL without memory. */
struct probe_job *probe_job_new(struct probe_scheduler *pacer, uint32_t interval_ms,
				probe_scheduler_start_fn *start, void *arg);
void probe_job_free(struct probe_job *job);
void probe_job_done(struct probe_job *job);
void probe_job_set_interval(struct probe_job *job, uint32_t interval_ms);

/* The soft limit on descriptors over `divisor`, and at least 1. */
unsigned int probe_scheduler_descriptor_share(unsigned int divisor);

/* The monotonic clock. */
uint64_t probe_scheduler_now_us(void);

/* Adds an event with a timeout from now. Returns 0 or -1. */
int probe_scheduler_arm(struct event *event, uint64_t timeout_us);
