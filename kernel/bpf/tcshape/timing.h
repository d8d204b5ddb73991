/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The layout of the timing wheel, on which the programs and the HTB that tcshape builds must agree.
 *
 * A slot is an HTB class that stands for one tick of the clock. HTB holds a class back for as long
 * as its last packet should have taken to send. So the first thing put into a slot is a plug: a
 * frame that leaves at once, is thrown away, and takes until the tick to pay for. The packets
 * behind it cost nothing, and leave at the tick. A size table on the qdisc sets those prices by
 * length.
 */
#pragma once

#define WHEEL_MAJOR 0x7665U
/* The class from which all slots borrow. The slots' minors follow it. */
#define WHEEL_HUB 1
#define WHEEL_FIRST_SLOT 2

/* Ticks of 0.52 ms for the next 65 ms, and of 8.4 ms for the next 2.1 s. */
#define WHEEL_FINE_SHIFT 19
#define WHEEL_FINE_SLOTS 128
#define WHEEL_COARSE_SHIFT 23
#define WHEEL_COARSE_SLOTS 256
#define WHEEL_SLOTS (WHEEL_FINE_SLOTS + WHEEL_COARSE_SLOTS)

/*
 * The size table has a cell for every two lengths, and as many as netlink can carry. Longer
 * packets wrap around. The plugs have WHEEL_STEPS cells: the nth lasts n steps.
 */
#define WHEEL_CELL_SHIFT 1
#define WHEEL_CELLS 32744
#define WHEEL_PLUG_CELL 96
#define WHEEL_STEPS 256
#define WHEEL_FINE_STEP_SHIFT (WHEEL_FINE_SHIFT - 1)
#define WHEEL_COARSE_STEP_SHIFT WHEEL_COARSE_SHIFT
