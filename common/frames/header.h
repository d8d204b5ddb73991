/* SPDX-License-Identifier: BSD-2-Clause */
/* A flow's key as the classifier takes it. */
#pragma once

#include <vnf/classifier.h>
#include <vnf/pipeline.h>

/* Unused bytes are zero, so that equal keys give headers of equal bytes. */
struct vnf_header header_of_key(const struct vnf_flow_key *key);
