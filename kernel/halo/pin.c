// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "pin.h"

#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/moduleparam.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>
#include <linux/slab.h>
#include <linux/sysfs.h>
#include <linux/vmalloc.h>

#define PIN_BATCH_PAGES 4096UL

static unsigned int max_pinned_mib = 1024;
module_param(max_pinned_mib, uint, 0644);
MODULE_PARM_DESC(max_pinned_mib, "Table memory that all clients together may pin (default 1024)");

static atomic_long_t pinned_pages;

static int pinned_kib_get(char *buffer, const struct kernel_param *param)
{
	return sysfs_emit(buffer, "%ld\n", atomic_long_read(&pinned_pages) << (PAGE_SHIFT - 10));
}

static int pinned_kib_set(const char *text, const struct kernel_param *param)
{
	return -EPERM;
}

static const struct kernel_param_ops pinned_kib_ops = {
	.get = pinned_kib_get,
	.set = pinned_kib_set,
};
module_param_cb(pinned_kib, &pinned_kib_ops, NULL, 0444);
MODULE_PARM_DESC(pinned_kib, "Table memory that is pinned now (read only)");

static bool charge(atomic_long_t *account, unsigned long pages, unsigned long limit)
{
	long old = atomic_long_read(account);

	do {
		if (old + pages > limit)
			return false;
	} while (!atomic_long_try_cmpxchg(account, &old, old + pages));
	return true;
}

/* The limit is the user's, not the process's, so that more processes gain nothing. */
static int pin_charge(struct halo_pin *pin)
{
	unsigned long module_limit = (unsigned long)READ_ONCE(max_pinned_mib) << (20 - PAGE_SHIFT);

	if (!charge(&pinned_pages, pin->count, module_limit))
		return -EDQUOT;
	if (capable(CAP_IPC_LOCK))
		return 0;
	if (!charge(&current_user()->locked_vm, pin->count, rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT)) {
		atomic_long_sub(pin->count, &pinned_pages);
		return -EDQUOT;
	}
	pin->charged = get_current_user();
	return 0;
}

static void pin_uncharge(struct halo_pin *pin)
{
	if (pin->charged) {
		atomic_long_sub(pin->count, &pin->charged->locked_vm);
		free_uid(pin->charged);
	}
	atomic_long_sub(pin->count, &pinned_pages);
}

/*
 * Engines only read, but the pin is for writing: that gives the client its own copy of each page
 * now, where a later write would otherwise leave us with the zero page or a parent's.
 */
static int pin_and_map(struct halo_pin *pin, unsigned long start)
{
	unsigned long done = 0;

	while (done < pin->count) {
		int got = pin_user_pages_fast(start + (done << PAGE_SHIFT),
					      min(pin->count - done, PIN_BATCH_PAGES),
					      FOLL_WRITE | FOLL_LONGTERM, pin->pages + done);

		if (got <= 0) {
			unpin_user_pages(pin->pages, done);
			return got ?: -EFAULT;
		}
		done += got;
		cond_resched();
	}
	pin->address = vmap(pin->pages, pin->count, VM_MAP, PAGE_KERNEL_RO);
	if (pin->address)
		return 0;
	unpin_user_pages(pin->pages, done);
	return -ENOMEM;
}

struct halo_pin *halo_pin_create(unsigned long start, size_t bytes)
{
	struct halo_pin *pin;
	int error;

	if (!PAGE_ALIGNED(start) || start + bytes <= start)
		return ERR_PTR(-EINVAL);
	pin = kzalloc(sizeof(*pin), GFP_KERNEL_ACCOUNT);
	if (!pin)
		return ERR_PTR(-ENOMEM);
	pin->count = DIV_ROUND_UP(bytes, PAGE_SIZE);
	error = pin_charge(pin);
	if (error)
		goto free;
	pin->pages = kvcalloc(pin->count, sizeof(*pin->pages), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	error = pin->pages ? pin_and_map(pin, start) : -ENOMEM;
	if (!error)
		return pin;
	kvfree(pin->pages);
	pin_uncharge(pin);
free:
	kfree(pin);
	return ERR_PTR(error);
}

void halo_pin_destroy(struct halo_pin *pin)
{
	if (!pin)
		return;
	vunmap(pin->address);
	unpin_user_pages(pin->pages, pin->count);
	kvfree(pin->pages);
	pin_uncharge(pin);
	kfree(pin);
}
