vnf_add_check(common SOURCES test_common.c LIBRARIES common)
vnf_add_check(decode SOURCES test_decode.c LIBRARIES common_frames)
