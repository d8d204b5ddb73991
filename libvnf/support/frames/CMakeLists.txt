# Reading frames in user space. Headers are "support/frames/NAME.h".
pkg_check_modules(PCAP REQUIRED IMPORTED_TARGET libpcap)

add_library(support_frames STATIC decode.c header.c link.c)
target_include_directories(support_frames PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(support_frames PUBLIC support PkgConfig::PCAP)
