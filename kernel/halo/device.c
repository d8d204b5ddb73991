// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * /dev/vnf_halo. Each open file is a session. The file holds the module, and a mapping holds the
 * file, so the module cannot be unloaded under a client, and a client's death frees all it had.
 */
#include "session.h"

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

static unsigned int max_clients = 16;
module_param(max_clients, uint, 0644);
MODULE_PARM_DESC(max_clients, "How many may have the device open at once (default 16)");

static atomic_t clients;

static int halo_open(struct inode *inode, struct file *file)
{
	if (atomic_inc_return(&clients) > READ_ONCE(max_clients)) {
		atomic_dec(&clients);
		return -EUSERS;
	}
	file->private_data = halo_session_create();
	if (!file->private_data) {
		atomic_dec(&clients);
		return -ENOMEM;
	}
	return nonseekable_open(inode, file);
}

static int halo_release(struct inode *inode, struct file *file)
{
	halo_session_destroy(file->private_data);
	atomic_dec(&clients);
	return 0;
}

static int halo_mmap(struct file *file, struct vm_area_struct *vma)
{
	return halo_session_map(file->private_data, vma);
}

static int ioctl_get_versions(void __user *argument)
{
	static const struct halo_versions versions = { HALO_ABI_VERSION, TABLE_LAYOUT_VERSION };

	return copy_to_user(argument, &versions, sizeof(versions)) ? -EFAULT : 0;
}

static int ioctl_start(struct halo_session *session, const void __user *argument)
{
	struct halo_start start;

	if (copy_from_user(&start, argument, sizeof(start)))
		return -EFAULT;
	return halo_session_start(session, &start);
}

static int ioctl_attach(struct halo_session *session, const void __user *argument)
{
	struct halo_attach attach;
	struct table_shape shape;

	if (copy_from_user(&attach, argument, sizeof(attach)) ||
	    copy_from_user(&shape, u64_to_user_ptr(attach.shape), sizeof(shape)))
		return -EFAULT;
	if (attach.reserved)
		return -EINVAL;
	return halo_session_attach(session, attach.table, attach.memory, &shape);
}

static long halo_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct halo_session *session = file->private_data;

	switch (command) {
	case HALO_GET_VERSIONS:
		return ioctl_get_versions((void __user *)argument);
	case HALO_START:
		return ioctl_start(session, (const void __user *)argument);
	case HALO_ATTACH:
		return ioctl_attach(session, (const void __user *)argument);
	case HALO_DETACH:
		return halo_session_detach(session, argument);
	case HALO_WAKE:
		return halo_session_wake(session, argument);
	default:
		return -ENOTTY;
	}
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
