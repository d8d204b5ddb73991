/* SPDX-License-Identifier: BSD-2-Clause */
/* The status report as Prometheus metrics. */
#pragma once

#include "common/report/metrics.h"

/* Its context is the struct balancer. */
metrics_collect_fn exporter_write;
