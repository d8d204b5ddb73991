target_sources(vnf_objects PRIVATE cache.c chain.c classifier.c place.c probes.c rule.c space.c)
vnf_add_simd_sources(search)
