pkg_check_modules(HEALTH_TLS REQUIRED IMPORTED_TARGET GLOBAL libevent_openssl openssl)
if(NOT TARGET lbd_pacer)
  add_subdirectory(../pacer ../pacer)
endif()

add_library(lbd_health STATIC attempt.c health.c http_text.c rise_fall.c)
target_include_directories(lbd_health PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lbd_health PUBLIC lbd_pacer PRIVATE PkgConfig::HEALTH_TLS)
