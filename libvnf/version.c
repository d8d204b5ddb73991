// SPDX-License-Identifier: BSD-2-Clause
#include <vnf/version.h>

const char *vnf_version(void)
{
	return VNFKIT_VERSION;
}
