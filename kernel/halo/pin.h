/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A client's memory, pinned and mapped for reading, within its user's limit and the module's. */
#pragma once

#include <linux/types.h>

struct halo_pin {
	void *address;
	struct page **pages;
	unsigned long count;
	struct user_struct *charged; /* NULL if exempt from RLIMIT_MEMLOCK */
};

/* Pins the caller's memory. Fails with -EDQUOT beyond a limit, -EINVAL, -EFAULT or -ENOMEM. */
struct halo_pin *halo_pin_create(unsigned long start, size_t bytes);
/* Takes NULL. Any task may call it, also after the owner has gone. */
void halo_pin_destroy(struct halo_pin *pin);
