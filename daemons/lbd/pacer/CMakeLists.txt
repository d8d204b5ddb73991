pkg_check_modules(PACER_EVENT REQUIRED IMPORTED_TARGET GLOBAL libevent>=2.1)

add_library(lbd_pacer STATIC pacer.c peer.c)
target_include_directories(lbd_pacer PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lbd_pacer PUBLIC PkgConfig::PACER_EVENT)
