/* SPDX-License-Identifier: BSD-2-Clause */
/* Random packets: mostly sound, often unusual, now and then damaged. One thread, one seed. */
#pragma once

#include "frame.h"

#define ANY_IN(array) ((array)[generate_below(sizeof(array) / sizeof(*(array)))])
#define ANY_OF(...) ANY_IN(((const uint32_t[]){ __VA_ARGS__ }))

void generate_seed(uint32_t seed);
uint32_t generate_word(void);
uint32_t generate_below(uint32_t limit);
bool generate_one_in(uint32_t count);
void generate_bytes(uint8_t *data, size_t bytes);

/* Options, extension headers, fragments, flags and a payload, which lasts until the next call. */
struct frame_details generate_details(const struct vnf_flow_key *key);
/* Puts a VLAN tag in front of any others. */
void generate_tag(struct frame *frame, uint16_t vlan);
/* Leaves most frames alone. Others get tags, labels or padding, or are corrupted or cut short. */
void generate_oddities(struct frame *frame);
