# What scripts/verify-bpf needs of the build.
add_executable(verifier_load load.c)
target_link_libraries(verifier_load PRIVATE PkgConfig::LIBBPF)
file(GENERATE OUTPUT flags CONTENT "$<JOIN:${VNF_BPF_FLAGS},\n>\n")
