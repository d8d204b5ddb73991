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
struct pacer;
struct pacer_job;

/* Begins one run, which lasts until pacer_job_done(). May call that, and may free any job. */
typedef void pacer_start_fn(void *arg);

/* Returns NULL without memory. Free the jobs before the pacer. */
struct pacer *pacer_new(struct event_base *base, unsigned int max_running);
void pacer_free(struct pacer *pacer);

/* The first run falls due within one interval. Returns NULL without memory. */
struct pacer_job *pacer_job_new(struct pacer *pacer, uint32_t interval_ms, pacer_start_fn *start,
				void *arg);
void pacer_job_free(struct pacer_job *job);
void pacer_job_done(struct pacer_job *job);
void pacer_job_set_interval(struct pacer_job *job, uint32_t interval_ms);

/* The soft limit on descriptors over `divisor`, and at least 1. */
unsigned int pacer_descriptor_share(unsigned int divisor);

/* The monotonic clock. */
uint64_t pacer_now_us(void);

/* Adds an event with a timeout from now. Returns 0 or -1. */
int pacer_arm(struct event *event, uint64_t timeout_us);
