# What the programs share. Never installed, and never part of libvnf.so.
pkg_check_modules(COMMON REQUIRED IMPORTED_TARGET
  inih jansson libcap libevent_core libevent_extra libnl-route-3.0 libsystemd)

file(GLOB sources CONFIGURE_DEPENDS *.c config/*.c daemon/*.c net/*.c report/*.c)
add_library(common STATIC ${sources})
target_include_directories(common PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(common PUBLIC PkgConfig::COMMON PkgConfig::LIBBPF m)
target_link_options(common INTERFACE -Wl,--as-needed)

pkg_check_modules(PCAP REQUIRED IMPORTED_TARGET libpcap)
file(GLOB sources CONFIGURE_DEPENDS frames/*.c)
add_library(common_frames STATIC ${sources})
target_link_libraries(common_frames PUBLIC common PkgConfig::PCAP)

pkg_check_modules(VIRT REQUIRED IMPORTED_TARGET libvirt libxml-2.0)
file(GLOB sources CONFIGURE_DEPENDS virt/*.c)
add_library(common_virt STATIC ${sources})
target_link_libraries(common_virt PUBLIC common PkgConfig::VIRT)
