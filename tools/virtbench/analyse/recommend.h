/* SPDX-License-Identifier: BSD-2-Clause */
/* What a matrix's figures mean: which layout is best, and whether that is more than noise. */
#pragma once

#include "analyse/results.h"
#include "common/virt/pinning.h"

struct recommendation {
	const struct row *best;	 /* NULL until every layout has two samples */
	struct estimate gain;	 /* of the best over unpinned */
	size_t rivals;		 /* other layouts within noise of the best */
	const struct row *apart; /* NULL if that was not measured */
	struct estimate apart_gain;
};

struct recommendation recommend(const struct results *results);

/* What the commands need to know of the domain. */
struct pin_target {
	const char *uri;  /* quoted for a shell, or NULL */
	const char *name; /* safe as a word of a shell and of virsh */
	bool persistent;
	const struct pinning *threads;
	int vcpu_count; /* `threads` also has those that are not plugged in */
};

/* Appends to results->commands the lines that put the best layout into force. */
void recommend_write_commands(struct results *results, const struct pin_target *target);
