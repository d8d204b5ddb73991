/* SPDX-License-Identifier: BSD-2-Clause */
/* What a listener needs of an injector. */
#pragma once

#include <vnf/listener.h>

int injector_tap_fd(const struct vnf_injector *injector);
