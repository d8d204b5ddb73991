add_library(bpf_testing STATIC dissect.c frame.c generate.c run.c translate.c trial.c)
target_include_directories(bpf_testing PUBLIC .)
target_link_libraries(bpf_testing PUBLIC check_main vnf_static)
