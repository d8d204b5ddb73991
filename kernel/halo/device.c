// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * /dev/vnf_halo. Each open file is a session. The file holds the module, and a mapping holds the
 * file, so the module cannot be unloaded under a client, and a client's death frees all it had.
 */
#include "engine.h"
#include "pin.h"

#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/kthread.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/rwsem.h>
#include <linux/sched.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

static unsigned int max_clients = 16;
module_param(max_clients, uint, 0644);
MODULE_PARM_DESC(max_clients, "How many may have the device open at once (default 16)");

static atomic_t clients;

struct halo_worker {
	struct halo_session *session;
	struct task_struct *task;
	uint32_t index;
};

struct halo_session {
	struct halo_machine machine;
	struct rw_semaphore tables_lock; /* threads read machine.tables; ioctls write it */
	struct mutex control;		 /* serialises starting, attaching and detaching */
	uint32_t running;		 /* the number of threads, set once they all exist */
	struct halo_worker workers[HALO_MAX_ENGINES];
	struct halo_pin *pins[HALO_MAX_TABLES];
};

static bool worker_run(struct halo_worker *worker)
{
	struct halo_session *session = worker->session;
	bool progress;

	if (halo_thread_poll(&session->machine, worker->index) == HALO_WORK_NONE)
		return false;
	down_read(&session->tables_lock);
	progress = halo_thread_run(&session->machine, worker->index);
	up_read(&session->tables_lock);
	return progress;
}

static void worker_sleep(struct halo_worker *worker)
{
	enum halo_work work;

	set_current_state(TASK_IDLE);
	work = halo_thread_prepare_sleep(&worker->session->machine, worker->index);
	if (work != HALO_WORK_NEW && !kthread_should_stop())
		schedule_timeout(work == HALO_WORK_STALLED ? msecs_to_jiffies(HALO_RETRY_MS)
							   : MAX_SCHEDULE_TIMEOUT);
	__set_current_state(TASK_RUNNING);
}

static int worker_main(void *argument)
{
	struct halo_worker *worker = argument;
	unsigned int idle_polls = 0;

	while (!kthread_should_stop()) {
		if (worker_run(worker)) {
			idle_polls = 0;
		} else if (idle_polls < HALO_IDLE_POLLS) {
			idle_polls++;
			cpu_relax();
		} else {
			worker_sleep(worker);
		}
		cond_resched();
	}
	return 0;
}

static int halo_open(struct inode *inode, struct file *file)
{
	struct halo_session *session;

	if (atomic_inc_return(&clients) > READ_ONCE(max_clients)) {
		atomic_dec(&clients);
		return -EUSERS;
	}
	session = __vmalloc(sizeof(*session), GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (session)
		session->machine.shared = vmalloc_user(sizeof(struct halo_shared));
	if (!session || !session->machine.shared) {
		vfree(session);
		atomic_dec(&clients);
		return -ENOMEM;
	}
	init_rwsem(&session->tables_lock);
	mutex_init(&session->control);
	file->private_data = session;
	return nonseekable_open(inode, file);
}

static void session_stop_workers(struct halo_session *session, uint32_t count)
{
	while (count--)
		kthread_stop(session->workers[count].task);
}

static int halo_release(struct inode *inode, struct file *file)
{
	struct halo_session *session = file->private_data;

	session_stop_workers(session, session->running);
	for (int table = 0; table < HALO_MAX_TABLES; table++) {
		halo_pin_destroy(session->pins[table]);
		cond_resched();
	}
	mutex_destroy(&session->control);
	vfree(session->machine.shared);
	vfree(session);
	atomic_dec(&clients);
	return 0;
}

/* Takes no lock: the caller holds mmap_lock, which attaching takes under `control`. */
static int halo_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct halo_session *session = file->private_data;

	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	return remap_vmalloc_range(vma, session->machine.shared, vma->vm_pgoff);
}

static int check_start(const struct halo_start *start)
{
	if (start->versions.abi != HALO_ABI_VERSION ||
	    start->versions.layout != TABLE_LAYOUT_VERSION)
		return -EPROTO;
	if (start->engines > HALO_MAX_ENGINES || !start->threads || start->threads > start->engines)
		return -EINVAL;
	for (uint32_t i = 0; i < start->threads; i++) {
		if (start->cpus[i] >= nr_cpu_ids || !cpu_online(start->cpus[i]))
			return -EINVAL;
		/* A thread must not take a client onto a CPU that was reserved for others. */
		if (!cpumask_test_cpu(start->cpus[i], current->cpus_ptr) && !capable(CAP_SYS_NICE))
			return -EPERM;
	}
	return 0;
}

static int session_start_workers(struct halo_session *session, const struct halo_start *start)
{
	if (session->running)
		return -EBUSY;
	session->machine.engine_count = start->engines;
	session->machine.thread_count = start->threads;
	for (uint32_t i = 0; i < start->threads; i++) {
		struct halo_worker *worker = &session->workers[i];

		worker->session = session;
		worker->index = i;
		worker->task = kthread_create(worker_main, worker, HALO_DEVICE_NAME "/%u", i);
		if (IS_ERR(worker->task)) {
			session_stop_workers(session, i);
			return PTR_ERR(worker->task);
		}
		kthread_bind(worker->task, start->cpus[i]);
		set_user_nice(worker->task, task_nice(current));
	}
	for (uint32_t i = 0; i < start->threads; i++)
		wake_up_process(session->workers[i].task);
	/* Pairs with the load in session_wake(), which takes no lock. */
	smp_store_release(&session->running, start->threads);
	return 0;
}

static int session_start(struct halo_session *session, const void __user *argument)
{
	struct halo_start start;

	if (copy_from_user(&start, argument, sizeof(start)))
		return -EFAULT;
	return check_start(&start) ?: session_start_workers(session, &start);
}

static void session_set_table(struct halo_session *session, uint32_t table,
			      const struct table_view *view)
{
	down_write(&session->tables_lock);
	halo_set_table(&session->machine, table, view);
	up_write(&session->tables_lock);
}

static int session_attach(struct halo_session *session, const void __user *argument)
{
	struct halo_attach attach;
	struct table_shape shape;
	struct table_view view;
	struct halo_pin *pin;

	if (copy_from_user(&attach, argument, sizeof(attach)) ||
	    copy_from_user(&shape, u64_to_user_ptr(attach.shape), sizeof(shape)))
		return -EFAULT;
	if (attach.reserved || attach.table >= HALO_MAX_TABLES || !table_shape_valid(&shape))
		return -EINVAL;
	attach.table = array_index_nospec(attach.table, HALO_MAX_TABLES);
	/* Starting is where the versions are agreed. */
	if (!session->running)
		return -EPROTO;
	if (session->pins[attach.table])
		return -EBUSY;
	pin = halo_pin_create(attach.memory, table_memory_bytes(&shape));
	if (IS_ERR(pin))
		return PTR_ERR(pin);
	session->pins[attach.table] = pin;
	table_view_init(&view, &shape, pin->address);
	session_set_table(session, attach.table, &view);
	return 0;
}

static int session_detach(struct halo_session *session, unsigned long table)
{
	if (table >= HALO_MAX_TABLES)
		return -EINVAL;
	table = array_index_nospec(table, HALO_MAX_TABLES);
	if (!session->pins[table])
		return -ENOENT;
	session_set_table(session, table, NULL);
	halo_pin_destroy(session->pins[table]);
	session->pins[table] = NULL;
	return 0;
}

static int session_wake(struct halo_session *session, unsigned long thread)
{
	/* Pairs with the store in session_start_workers(). */
	uint32_t running = smp_load_acquire(&session->running);

	if (thread >= running)
		return -EINVAL;
	wake_up_process(session->workers[array_index_nospec(thread, running)].task);
	return 0;
}

static long halo_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	static const struct halo_versions versions = { HALO_ABI_VERSION, TABLE_LAYOUT_VERSION };
	struct halo_session *session = file->private_data;
	void __user *pointer = (void __user *)argument;
	int error = -ENOTTY;

	if (command == HALO_WAKE)
		return session_wake(session, argument);
	if (command == HALO_GET_VERSIONS)
		return copy_to_user(pointer, &versions, sizeof(versions)) ? -EFAULT : 0;
	if (mutex_lock_killable(&session->control))
		return -EINTR;
	if (command == HALO_START)
		error = session_start(session, pointer);
	else if (command == HALO_ATTACH)
		error = session_attach(session, pointer);
	else if (command == HALO_DETACH)
		error = session_detach(session, argument);
	mutex_unlock(&session->control);
	return error;
}

static const struct file_operations halo_operations = {
	.owner = THIS_MODULE,
	.open = halo_open,
	.release = halo_release,
	.mmap = halo_mmap,
	.unlocked_ioctl = halo_ioctl,
};

static struct miscdevice halo_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = HALO_DEVICE_NAME,
	.fops = &halo_operations,
	.mode = 0600,
};
module_misc_device(halo_device);

MODULE_DESCRIPTION("Emulated HALO lookup engines for libvnf");
MODULE_LICENSE("Dual BSD/GPL");
MODULE_VERSION(__stringify(HALO_ABI_VERSION) "." __stringify(TABLE_LAYOUT_VERSION));
