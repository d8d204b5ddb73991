vnf_add_check(support SOURCES test_support.c LIBRARIES support)
vnf_add_check(decode SOURCES test_decode.c LIBRARIES support_frames)
