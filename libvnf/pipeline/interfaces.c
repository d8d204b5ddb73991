// SPDX-License-Identifier: BSD-2-Clause
/* Which interfaces a pipeline is on. Names count, so that one made anew can be found again. */
#include <errno.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <vnf/kernel.h>

#include "hooks/internal.h"
#include "pipeline/internal.h"

#define ARPHRD_IP6GRE 823

struct attachment {
	LIST_ENTRY(attachment) link;
	char name[IF_NAMESIZE];
	int ifindex;
	uint32_t hooks;
	int claim_fd;
};

static struct attachment *find(const struct vnf_pipeline *pipeline, const char *name)
{
	struct attachment *attachment;

	LIST_FOREACH(attachment, &pipeline->attachments, link) {
		if (strcmp(attachment->name, name) == 0)
			break;
	}
	return attachment;
}

/* Anyone can bind an abstract name, but only root or our own user can keep us out with it. */
static bool holder_counts(const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct ucred holder;
	socklen_t size = sizeof(holder);
	bool counts;

	if (fd < 0)
		return true;
	counts = connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 &&
		 getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &holder, &size) == 0 &&
		 (holder.uid == 0 || holder.uid == geteuid());
	close(fd);
	return counts;
}

static struct sockaddr_un claim_address(uint32_t priority, const char *interface)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "vnfkit/pipeline/%u/%s",
		 priority, interface);
	return address;
}

bool pipeline_is_claimed(uint32_t priority, const char *interface)
{
	struct sockaddr_un address = claim_address(priority, interface);

	return holder_counts(&address);
}

/* A hook does not show whether its process lives. A socket's name, which goes with it, does. */
static int claim(const struct vnf_pipeline *pipeline, struct attachment *attachment)
{
	struct sockaddr_un address = claim_address(pipeline->options.priority, attachment->name);

	attachment->claim_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (attachment->claim_fd < 0)
		return -errno;
	if (bind(attachment->claim_fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return listen(attachment->claim_fd, SOMAXCONN) ? -errno : 0;
	if (errno != EADDRINUSE)
		return -errno;
	return holder_counts(&address) ? -EBUSY : 0;
}

/* Each rival leaves a connection behind, and a full backlog would no longer tell who we are. */
static void dismiss_rivals(const struct attachment *attachment)
{
	for (int i = 0; i < SOMAXCONN; i++) {
		int fd = accept4(attachment->claim_fd, NULL, NULL, SOCK_CLOEXEC);

		if (fd < 0)
			break;
		close(fd);
	}
}

static const struct pipeline_programs *programs_for(const struct vnf_pipeline *pipeline,
						    unsigned int link_type)
{
	switch (link_type) {
	case ARPHRD_ETHER:
	case ARPHRD_LOOPBACK:
		return &pipeline->ethernet;
	case ARPHRD_NONE:
	case ARPHRD_PPP:
	case ARPHRD_RAWIP:
	case ARPHRD_SIT:
	case ARPHRD_TUNNEL:
	case ARPHRD_TUNNEL6:
	case ARPHRD_IPGRE:
	case ARPHRD_IP6GRE:
		return &pipeline->bare_ip;
	default:
		return NULL;
	}
}

static bool is_attached(void *context, const struct vnf_hook *hook)
{
	const struct vnf_pipeline *pipeline = context;
	const struct attachment *attachment;

	LIST_FOREACH(attachment, &pipeline->attachments, link) {
		if (attachment->ifindex == hook->ifindex && attachment->hooks & hook->type)
			return true;
	}
	return false;
}

void pipeline_ask_features(const struct vnf_pipeline *pipeline, uint32_t ifindex)
{
	uint32_t features = vnf_xdp_features(ifindex);

	bpf_map_update_elem(pipeline->features_fd, &ifindex, &features, BPF_ANY);
}

static void ask_again(void *pipeline, const void *ifindex, const void *features)
{
	(void)features;
	pipeline_ask_features(pipeline, *(const uint32_t *)ifindex);
}

/* Returns 1 if it had to attach anything. */
static int ensure_hooks(struct vnf_pipeline *pipeline, struct attachment *attachment)
{
	struct vnf_hook hook = { .priority = pipeline->options.priority };
	const struct pipeline_programs *programs;
	struct ifreq request = { 0 };
	int attached = 0;

	memcpy(request.ifr_name, attachment->name, IF_NAMESIZE);
	if (ioctl(attachment->claim_fd, SIOCGIFINDEX, &request))
		return -errno;
	hook.ifindex = attachment->ifindex = request.ifr_ifindex;
	if (ioctl(attachment->claim_fd, SIOCGIFHWADDR, &request))
		return -errno;
	programs = programs_for(pipeline, request.ifr_hwaddr.sa_family);
	if (!programs || (attachment->hooks & VNF_HOOK_XDP && programs != &pipeline->ethernet))
		return -EPROTONOSUPPORT;

	bool xdp = attachment->hooks & VNF_HOOK_XDP;
	const int fds[] = { xdp ? pipeline->after_xdp_fd : programs->ingress, programs->egress,
			    pipeline->xdp_fd };

	for (int i = 0; (hook.type = VNF_HOOK_INGRESS << i) <= VNF_HOOK_XDP; i++) {
		int change = attachment->hooks & hook.type
				     ? vnf_hooks_attach(pipeline->hooks, &hook, fds[i])
				     : VNF_HOOK_UNCHANGED;

		if (change < 0)
			return change;
		attached |= change != VNF_HOOK_UNCHANGED && change != VNF_HOOK_BEHIND;
	}
	if (xdp) {
		batch_walk(pipeline->features_fd, sizeof(uint32_t), sizeof(uint32_t), ask_again,
			   pipeline);
		pipeline_ask_features(pipeline, hook.ifindex);
	}
	return attached;
}

static int release(struct vnf_pipeline *pipeline, struct attachment *attachment)
{
	LIST_REMOVE(attachment, link);

	int result = vnf_hooks_detach(pipeline->hooks, is_attached, pipeline);

	if (attachment->claim_fd >= 0)
		close(attachment->claim_fd);
	free(attachment);
	return result;
}

int vnf_pipeline_attach(struct vnf_pipeline *pipeline, const char *interface, uint32_t hooks)
{
	struct attachment *attachment;
	int result;

	error_explain(0, NULL);
	if (!hooks || hooks & ~(VNF_HOOK_INGRESS | VNF_HOOK_EGRESS | VNF_HOOK_XDP) ||
	    (hooks & VNF_HOOK_XDP && hooks & VNF_HOOK_INGRESS))
		return -EINVAL;
	if (hooks & VNF_HOOK_XDP && !pipeline_allows_xdp(&pipeline->options))
		return -ENOTSUP;
	if (strlen(interface) >= IF_NAMESIZE)
		return -ENODEV;
	if (find(pipeline, interface))
		return -EEXIST;
	attachment = calloc(1, sizeof(*attachment));
	if (!attachment)
		return -ENOMEM;
	memcpy(attachment->name, interface, strlen(interface));
	attachment->hooks = hooks | (hooks & VNF_HOOK_XDP ? VNF_HOOK_INGRESS : 0);
	LIST_INSERT_HEAD(&pipeline->attachments, attachment, link);
	result = claim(pipeline, attachment) ?: ensure_hooks(pipeline, attachment);
	if (result >= 0)
		return 0;
	release(pipeline, attachment);
	return result;
}

int vnf_pipeline_detach(struct vnf_pipeline *pipeline, const char *interface)
{
	struct attachment *attachment = find(pipeline, interface);

	return attachment ? release(pipeline, attachment) : -ENOENT;
}

int vnf_pipeline_repair(struct vnf_pipeline *pipeline, const char *interface)
{
	struct attachment *attachment;

	error_explain(0, NULL);
	vnf_hooks_detach(pipeline->hooks, is_attached, pipeline);
	if (!interface)
		return pipeline->injector ? vnf_injector_repair(pipeline->injector) : 0;
	attachment = find(pipeline, interface);
	if (!attachment)
		return -ENOENT;
	dismiss_rivals(attachment);
	return ensure_hooks(pipeline, attachment);
}

void pipeline_detach_all(struct vnf_pipeline *pipeline)
{
	if (pipeline->hooks)
		vnf_hooks_detach(pipeline->hooks, NULL, NULL);
	for (struct attachment *at = LIST_FIRST(&pipeline->attachments), *next; at; at = next) {
		next = LIST_NEXT(at, link);
		release(pipeline, at);
	}
	vnf_hooks_free(pipeline->hooks);
}
