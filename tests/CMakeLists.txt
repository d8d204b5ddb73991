add_library(check_main STATIC check_main.c)
target_include_directories(check_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(check_main PUBLIC PkgConfig::CHECK)

vnf_add_subdirectories(unit/* bpf/* system guest fuzz)
