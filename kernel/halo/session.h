/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * One open file's engines, threads, tables and shared area. Arguments are kernel copies of what a
 * client sent, not yet checked. All calls but halo_session_destroy() may overlap.
 */
#pragma once

#include "abi.h"

struct halo_session;
struct vm_area_struct;

struct halo_session *halo_session_create(void);
void halo_session_destroy(struct halo_session *session);

int halo_session_map(struct halo_session *session, struct vm_area_struct *vma);
int halo_session_start(struct halo_session *session, const struct halo_start *start);
int halo_session_attach(struct halo_session *session, unsigned long table, unsigned long memory,
			const struct table_shape *shape);
int halo_session_detach(struct halo_session *session, unsigned long table);
int halo_session_wake(struct halo_session *session, unsigned long thread);
