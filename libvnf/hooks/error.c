// SPDX-License-Identifier: BSD-2-Clause
#include "hooks/internal.h"

static __thread struct {
	int error;
	char text[768];
} last;

static const char *cause(int error)
{
	switch (-error) {
	case EMEDIUMTYPE:
		return "it has a legacy ingress qdisc (or another with the handle ffff:), which cannot be shared: move its filters to a clsact qdisc, or remove it with \"tc qdisc del dev NAME ingress\"";
	case EBUSY:
		return "another program is in the place that ours needs: see \"bpftool net show\" and \"tc filter show dev NAME ingress\"";
	case EPERM:
		return "not privileged: run as root";
	default:
		return strerror(-error);
	}
}

int error_explain(int error, const char *words)
{
	last.error = error;
	if (error)
		snprintf(last.text, sizeof(last.text), "%s (%s)", strerror(-error), words);
	return error;
}

const char *vnf_strerror(int error)
{
	return error && error == last.error ? last.text : cause(error);
}
