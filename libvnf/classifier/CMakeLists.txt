target_sources(vnf_objects PRIVATE cache.c chain.c classifier.c entry.c place.c probes.c space.c)
vnf_add_simd_sources(search)
