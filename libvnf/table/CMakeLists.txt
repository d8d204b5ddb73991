target_sources(vnf_objects PRIVATE table.c write.c)
vnf_add_simd_sources(read)
