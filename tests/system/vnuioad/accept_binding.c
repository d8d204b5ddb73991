// SPDX-License-Identifier: BSD-2-Clause
/*
 * Preloaded, this stands for a libvirtd with cgroups: once ROOT/cgroups exists, a live restrictive
 * binding is written to the guest's status file in the made-up machine at ROOT.
 */
#include <dlfcn.h>
#include <libvirt/libvirt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int virDomainSetNumaParameters(virDomainPtr domain, virTypedParameterPtr params, int nparams,
			       unsigned int flags)
{
	typeof(&virDomainSetNumaParameters) real = dlsym(RTLD_NEXT, __func__);
	char cgroups[PATH_MAX], status[PATH_MAX];
	const char *root = getenv("MACHINE_ROOT") ?: "", *nodes;
	int mode;

	snprintf(cgroups, sizeof(cgroups), "%s/cgroups", root);
	snprintf(status, sizeof(status), "%s/proc/%s/status", root, getenv("GUEST_PID") ?: "");
	if (access(cgroups, F_OK) < 0 || flags != VIR_DOMAIN_AFFECT_LIVE ||
	    virTypedParamsGetInt(params, nparams, VIR_DOMAIN_NUMA_MODE, &mode) != 1 ||
	    mode != VIR_DOMAIN_NUMATUNE_MEM_RESTRICTIVE ||
	    virTypedParamsGetString(params, nparams, VIR_DOMAIN_NUMA_NODESET, &nodes) != 1)
		return real(domain, params, nparams, flags);

	FILE *file = fopen(status, "we");

	if (!file)
		abort();
	fprintf(file, "Name:\tqemu\nMems_allowed_list:\t%s\n", nodes);
	return fclose(file);
}
