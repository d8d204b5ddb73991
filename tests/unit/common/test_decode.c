// SPDX-License-Identifier: BSD-2-Clause
/* Damaged frames, each in memory of its exact size, where the sanitizer sees any overread. */
#include <stdlib.h>
#include <string.h>

#include "check_main.h"
#include "common/frames/decode.h"

#define MACS "020000000001020000000002"
#define IPV4(proto) "4500006400000000 40" proto "0000 0a000001 0a000002"
#define IPV6(next) \
	"600000000064" next "40 fd000000000000000000000000000001 fd000000000000000000000000000002"
#define DNS "30390035 00080000"

/* Each ends in a UDP header from port 12345 to port 53. */
static const struct {
	int link;
	const char *hex;
} frames[] = {
	{ DLT_EN10MB, MACS "88a8 0007 8100 0008 0800" IPV4("11") DNS },
	{ DLT_EN10MB, MACS "8847 00001040 00002140" IPV6("11") DNS },
	{ DLT_EN10MB, MACS "8864 110000010040 0021" IPV4("11") DNS },
	{ DLT_EN10MB, MACS "0040 aaaa03000000 0800" IPV4("11") DNS },
	{ DLT_PPP, "21" IPV4("29") IPV6("11") DNS },
	{ DLT_C_HDLC, "0f0086dd" IPV6("00") "2c00000000000000 1100000100000001" DNS },
	{ DLT_NULL, "02000000" IPV4("2f") "b0000800 00000000 00000001 00000002" IPV4("11") DNS },
	{ DLT_RAW, IPV4("2f") "100088be 00000001 1000000000000000" MACS "0800" IPV4("11") DNS },
	{ DLT_RAW, IPV4("11") "000112b500400000 0800000000000100" MACS "0800" IPV4("11") DNS },
	{ DLT_RAW, IPV4("11") "000117c100400000 0100080000000100 00000000" IPV4("11") DNS },
	{ DLT_RAW,
	  IPV4("11") "0868086800400000 34ff004000000001 00000085 01000000" IPV6("11") DNS },
};

static size_t unhex(const char *hex, uint8_t *out)
{
	size_t bytes = 0;

	for (; *(hex += strspn(hex, " ")); hex += 2)
		out[bytes++] = strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
	return bytes;
}

static bool finds_dns(int link, const uint8_t *frame, size_t bytes)
{
	struct decoder decoder = { .link = link, .inner_tunnels = true };
	uint8_t *exact = malloc(bytes ?: 1);
	struct decoded packet;
	bool flow;

	memcpy(exact, frame, bytes);
	flow = decode_frame(&decoder, exact, bytes, 0, &packet) == DECODE_FLOW;
	if (flow && (packet.ip + packet.ip_bytes != exact + bytes ||
		     packet.ip_bytes < (packet.ip[0] >> 4 == 4 ? 20u : 40u)))
		ck_abort_msg("the IP header is not within the frame");
	free(exact);
	return flow && packet.key.src_port == 12345 && packet.key.dst_port == 53;
}

START_TEST(only_the_whole_frame_gives_the_inner_flow)
{
	uint8_t frame[256];
	size_t bytes = unhex(frames[_i].hex, frame);

	for (size_t cut = 0; cut <= bytes; cut++)
		ck_assert_int_eq(finds_dns(frames[_i].link, frame, cut), cut == bytes);
}
END_TEST

START_TEST(damage_keeps_the_result_within_the_frame)
{
	uint8_t sound[256], frame[256];
	size_t bytes = unhex(frames[_i].hex, sound), found = 0;
	unsigned int seed = _i;

	for (int round = 0; round < 20000; round++) {
		memcpy(frame, sound, bytes);
		for (int i = 0; i <= round % 4; i++)
			frame[rand_r(&seed) % bytes] = rand_r(&seed);
		found += finds_dns(frames[_i].link, frame, bytes - rand_r(&seed) % 2);
	}
	ck_assert_uint_gt(found, 0);
}
END_TEST

Suite *test_suite(void)
{
	const int count = sizeof(frames) / sizeof(frames[0]);
	Suite *suite = suite_create("decode");
	TCase *tests = tcase_create("frames");

	tcase_set_timeout(tests, 120);
	tcase_add_loop_test(tests, only_the_whole_frame_gives_the_inner_flow, 0, count);
	tcase_add_loop_test(tests, damage_keeps_the_result_within_the_frame, 0, count);
	suite_add_tcase(suite, tests);
	return suite;
}
